package yamljson

// Cost estimates the bytes of memory that [Convert] holds at once for YAML text,
// the text included. Most of it is the parser's tree, which has a node for each
// key and value. They are counted by their punctuation, so prose counts high,
// and what aliases repeat is not counted.
func Cost(text []byte) int64 {
	const (
		perNode = 184 // a yaml.Node, its place in its parent, and the rounding up of its text
		perByte = 4   // the text, its copy in the nodes, and the JSON as it grows
	)
	var nodes int64
	for i, c := range text {
		spaced := i+1 == len(text) || text[i+1] <= ' '
		switch {
		case c == ':' && (spaced || i > 0 && (text[i-1] == '"' || text[i-1] == '\'')):
			nodes += 2
		case c == '-' && spaced, c == ',', c == '[':
			nodes++
		}
	}
	return perNode*nodes + perByte*int64(len(text))
}

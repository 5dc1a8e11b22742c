// Package e2e tests whole gateways: real upstream processes and sockets on one
// side, and the official SDK's client or plain HTTP on the other.
package e2e

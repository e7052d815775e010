// Package e2e tests the built binary on real local clusters, as a user runs it.
package e2e

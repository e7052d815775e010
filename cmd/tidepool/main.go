// Command tidepool makes Kubernetes clusters that are proven to autoscale.
package main

import (
	"os"

	"github.com/tidepool/tidepool/internal/cli"
)

func main() { os.Exit(cli.Main()) }

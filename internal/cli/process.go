package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/tidepool/tidepool/internal/ui"
)

// Env is what a command knows of the process that it runs in.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr ui.Screen
	// Interactive says that a question on Stderr can be answered on Stdin.
	Interactive bool
	Getenv      func(string) string
	// Program is the words that start tidepool in the user's shell.
	Program []string
}

// Main runs this process's command line, and returns its exit code.
func Main() int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		os.Exit(exitAborted)
	}()
	return Run(ctx, Env{
		Stdin:       os.Stdin,
		Stdout:      screen(os.Stdout),
		Stderr:      screen(os.Stderr),
		Interactive: isTerminal(os.Stdin) && isTerminal(os.Stderr),
		Getenv:      os.Getenv,
		Program:     program(),
	}, os.Args[1:])
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func screen(file *os.File) ui.Screen {
	if !isTerminal(file) || os.Getenv("TERM") == "dumb" {
		return ui.Screen{Writer: file}
	}
	size := func() (int, int) {
		width, height, err := term.GetSize(int(file.Fd()))
		if err != nil || width == 0 {
			return 80, 24
		}
		return width, height
	}
	return ui.Screen{Writer: file, Size: size, Color: os.Getenv("NO_COLOR") == ""}
}

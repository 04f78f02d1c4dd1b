package output

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// Progress shows on standard error, if that is a terminal, what a command has been doing for more than a second.
// Call done before printing anything else: it erases the line.
func Progress(doing string) (done func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	return drawProgress(os.Stderr, doing)
}

func drawProgress(terminal io.Writer, doing string) (done func()) {
	stop := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for seconds := 1; ; seconds++ {
			select {
			case <-time.After(time.Second):
				fmt.Fprintf(terminal, "\r\x1b[K%s... %ds", doing, seconds)
			case <-stop:
				if seconds > 1 {
					fmt.Fprint(terminal, "\r\x1b[K")
				}
				return
			}
		}
	})
	return sync.OnceFunc(func() { close(stop); drawing.Wait() })
}

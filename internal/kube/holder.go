package kube

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// NewHolder returns an identity for this process to hold a Lease under. No two are alike.
func NewHolder() string {
	return fmt.Sprintf("%s%d_%s", processTable(), os.Getpid(), rand.Text()[:6])
}

// HolderDied reports whether an identity is that of a process of this machine
// that has died, so that its Lease can be taken before it runs out.
func HolderDied(identity string) bool {
	rest, neighbour := strings.CutPrefix(identity, processTable())
	digits, _, _ := strings.Cut(rest, "_")
	pid, err := strconv.Atoi(digits)
	return neighbour && err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

// processTable names the set of processes among which a process ID means the
// same as here. Containers on one host can share a name, but not this.
var processTable = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	sum := sha256.Sum256(append(boot, namespace...))
	return fmt.Sprintf("%s_%x_", host, sum[:4])
})

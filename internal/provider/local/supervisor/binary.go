package supervisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// buildIDWithin is how far into a binary the Go linker puts its build ID, a hash of all the rest.
const buildIDWithin = 64 << 10

// Build identifies the running binary without reading all of it.
func Build() (string, error) {
	binary, err := openSelf()
	if err != nil {
		return "", err
	}
	defer binary.Close()
	info, err := binary.Stat()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(binary, buildIDWithin)); err != nil {
		return "", err
	}
	return fmt.Sprintf("%x-%d", hash.Sum(nil)[:8], info.Size()), nil
}

func openSelf() (*os.File, error) {
	// Where there is /proc, this works even after the binary has been deleted.
	if binary, err := os.Open("/proc/self/exe"); err == nil {
		return binary, nil
	}
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// keepBinary gives the cluster a binary of its own, as `go run` deletes this one.
func keepBinary(path string) error {
	binary, err := openSelf()
	if err != nil {
		return err
	}
	defer binary.Close()
	self, _ := os.Executable()
	self, _ = filepath.EvalSymlinks(self)
	if self == path {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if os.Link(self, path) == nil {
		return nil
	}
	private, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(private, binary)
	return errors.Join(err, private.Close())
}

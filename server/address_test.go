package server

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

func TestOnlyARunningServerIsFound(t *testing.T) {
	dir, address := t.TempDir(), Address{HTTP: "127.0.0.1:1", GRPC: "127.0.0.1:2"}
	withdraw, err := address.publish(dir)
	testenv.OK(t, err)
	found, err := FindServer(dir)
	testenv.OK(t, err)
	testenv.Equal(t, "the address", found, address)

	path := filepath.Join(dir, addressFile)
	text, err := os.ReadFile(path)
	testenv.OK(t, err)
	testenv.OK(t, withdraw())
	testenv.OK(t, os.WriteFile(path, text, 0o600)) // as a killed server leaves it
	_, err = FindServer(dir)
	testenv.Is(t, err, ErrNotRunning)
}

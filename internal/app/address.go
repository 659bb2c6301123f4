package app

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const addressFile = "server.json"

// Address is where a server listens. It keeps this in its data directory, so
// that commands on the same machine can find it.
type Address struct {
	HTTP        string `json:"http"`
	GRPC        string `json:"grpc"`
	Certificate string `json:"certificate,omitempty"` // the file that it serves TLS with
}

// ErrNotRunning means that no server has left its address in a data directory.
var ErrNotRunning = errors.New("no server is running")

// FindServer returns the address of the server that last started on a data directory.
func FindServer(dataDir string) (address Address, err error) {
	text, err := os.ReadFile(filepath.Join(dataDir, addressFile))
	if errors.Is(err, fs.ErrNotExist) {
		return address, fmt.Errorf("%w on %s: start one with `gaojian serve`, or give --data, or --server and --token", ErrNotRunning, dataDir)
	} else if err != nil {
		return address, err
	}
	err = json.Unmarshal(text, &address)
	return address, err
}

// URL returns the root of the HTTP port.
func (a Address) URL() string {
	if a.Certificate != "" {
		return "https://" + a.HTTP
	}
	return "http://" + a.HTTP
}

func (a Address) publish(dataDir string) error {
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	draft, err := os.CreateTemp(dataDir, addressFile+".*")
	if err != nil {
		return err
	}
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return os.Rename(draft.Name(), filepath.Join(dataDir, addressFile))
}

func (a Address) withdraw(dataDir string) error {
	if found, err := FindServer(dataDir); err != nil || found != a {
		return nil //nolint:nilerr // It is gone, or another server's by now.
	}
	return os.Remove(filepath.Join(dataDir, addressFile))
}

package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/gaojian/gaojian/api/auth"
)

const (
	addressFile = "server.json"
	// A server locks this file while it runs. A killed server leaves its address behind,
	// and a command must not send a bearer token to whoever has that port by now.
	runningFile = addressFile + ".lock"
)

// Address is where a server listens. It keeps this in its data directory, so
// that commands on the same machine can find it.
type Address struct {
	HTTP        string `json:"http"`
	GRPC        string `json:"grpc"`
	Certificate string `json:"certificate,omitempty"` // the file that it serves TLS with
}

// ErrNotRunning means that no server is running on a data directory.
var ErrNotRunning = errors.New("no server is running")

// FindServer returns the address of the server that is running on a data directory.
func FindServer(dataDir string) (address Address, err error) {
	text, err := os.ReadFile(filepath.Join(dataDir, addressFile))
	if errors.Is(err, fs.ErrNotExist) || err == nil && abandoned(dataDir) {
		return address, fmt.Errorf("%w on %s: start one with `gaojian serve`, or give --data, or --server and --token", ErrNotRunning, dataDir)
	} else if err != nil {
		return address, err
	}
	err = json.Unmarshal(text, &address)
	return address, err
}

func abandoned(dataDir string) bool {
	lock := flock.New(filepath.Join(dataDir, runningFile))
	defer lock.Close()
	free, err := lock.TryLock()
	return free || err != nil
}

// URL returns the root of the HTTP port.
func (a Address) URL() string {
	if a.Certificate != "" {
		return "https://" + a.HTTP
	}
	return "http://" + a.HTTP
}

// publish lets commands find the server, until withdraw is called or the process ends.
func (a Address) publish(dataDir string) (withdraw func() error, err error) {
	text, err := json.Marshal(a)
	if err != nil {
		return nil, err
	}
	path, running := filepath.Join(dataDir, addressFile), flock.New(filepath.Join(dataDir, runningFile))
	if err := auth.ReplaceFile(path, text); err != nil {
		return nil, err
	}
	return func() error {
		if found, err := FindServer(dataDir); err != nil || found != a { // The file is gone, or another server has replaced it.
			return running.Close()
		}
		return errors.Join(os.Remove(path), running.Close())
	}, running.RLock()
}

package auth

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/golang-jwt/jwt/v5"
)

// KeyringFile is the key ring's name in the data directory.
const KeyringFile = "keys.json"

const (
	lockTimeout = 10 * time.Second
	lockRetry   = 5 * time.Millisecond
)

// ringFile is the path of a key ring. Writers take a lock and replace the file
// by renaming, so readers need no lock and never see half of one.
type ringFile string

func ringFileIn(dir string) ringFile { return ringFile(filepath.Join(dir, KeyringFile)) }

type ringDocument struct {
	Keys []secretKey `json:"keys"` // oldest first; the last one signs
}

type secretKey struct {
	ID      string    `json:"kid"`
	Created time.Time `json:"created"`
	Seed    []byte    `json:"ed25519_seed"`
}

func newSecretKey() secretKey {
	id, seed := make([]byte, 8), make([]byte, ed25519.SeedSize)
	rand.Read(id)
	rand.Read(seed)
	return secretKey{ID: hex.EncodeToString(id), Created: time.Now().UTC().Truncate(time.Second), Seed: seed}
}

func (k secretKey) private() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(k.Seed) }

func (f ringFile) read(context.Context) ([]byte, error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return nil, fmt.Errorf("read the key ring: %w", err)
	}
	return data, nil
}

func (f ringFile) load() ([]secretKey, error) {
	data, err := f.read(context.Background())
	if err != nil {
		return nil, err
	}
	return f.decode(data)
}

func (f ringFile) decode(data []byte) ([]secretKey, error) {
	damaged := func(cause error) error {
		return fmt.Errorf("the key ring %s is damaged (%w); restore it, or delete it and issue new tokens", f, cause)
	}
	var doc ringDocument
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, damaged(err)
	}
	if len(doc.Keys) == 0 {
		return nil, damaged(errors.New("it has no keys"))
	}
	seen := make(map[string]bool)
	for i, key := range doc.Keys {
		if key.ID == "" || seen[key.ID] || len(key.Seed) != ed25519.SeedSize {
			return nil, damaged(fmt.Errorf("key %d needs a kid of its own and a seed of %d bytes", i+1, ed25519.SeedSize))
		}
		seen[key.ID] = true
	}
	return doc.Keys, nil
}

// parse keeps only the public halves of the keys in data.
func (f ringFile) parse(data []byte) (jwt.Keyfunc, error) {
	keys, err := f.decode(data)
	if err != nil {
		return nil, err
	}
	public := make(map[string]jwt.VerificationKey, len(keys))
	for _, key := range keys {
		public[key.ID] = key.private().Public()
	}
	return func(token *jwt.Token) (any, error) {
		kid, _ := token.Header["kid"].(string)
		if key, ok := public[kid]; ok {
			return key, nil
		}
		return nil, ErrUnknownKey
	}, nil
}

// ensure makes a ring of one key if there is none. A link to a ring that is
// missing counts as a ring: a private one in its place would hide the mistake.
func (f ringFile) ensure() error {
	absent := func() bool {
		_, err := os.Lstat(string(f))
		return errors.Is(err, fs.ErrNotExist)
	}
	if !absent() {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return fmt.Errorf("make the data directory: %w", err)
	}
	return f.locked(func() error {
		if !absent() {
			return nil
		}
		return f.store([]secretKey{newSecretKey()})
	})
}

func (f ringFile) update(change func([]secretKey) ([]secretKey, error)) error {
	// Instances may share a ring through links, which a rename would sever.
	path, err := filepath.EvalSymlinks(string(f))
	if err != nil {
		return fmt.Errorf("find the key ring: %w", err)
	}
	target := ringFile(path)
	return target.locked(func() error {
		keys, err := target.load()
		if err != nil {
			return err
		}
		if keys, err = change(keys); err != nil {
			return err
		}
		return target.store(keys)
	})
}

func (f ringFile) locked(do func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(string(f) + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return fmt.Errorf("lock the key ring %s: %w", f, err)
	}
	defer lock.Close()
	return do()
}

func (f ringFile) store(keys []secretKey) error {
	data, err := json.MarshalIndent(ringDocument{Keys: keys}, "", "  ")
	if err == nil {
		err = ReplaceFile(string(f), append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("write the key ring: %w", err)
	}
	return nil
}

// ReplaceFile puts data at path atomically and durably, with mode 0600.
func ReplaceFile(path string, data []byte) error {
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, keepOwner(temp, path), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

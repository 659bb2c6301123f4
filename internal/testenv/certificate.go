package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is one for 127.0.0.1, from an authority that nothing trusts yet. Its files are PEM.
type Certificate struct {
	CertFile, KeyFile, AuthorityFile string
	Roots                            *x509.CertPool // the authority alone
}

// NewCertificate makes an authority, and has it sign a certificate.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	expiry := time.Now().Add(24 * time.Hour)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Test authority"}, NotAfter: expiry, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Test server"}, NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	authorityKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	OK(t, err)
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	OK(t, err)

	authorityDER, err := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	OK(t, err)
	authority, err = x509.ParseCertificate(authorityDER)
	OK(t, err)
	leafDER, err := x509.CreateCertificate(rand.Reader, leaf, authority, leafKey.Public(), authorityKey)
	OK(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(leafKey)
	OK(t, err)

	roots := x509.NewCertPool()
	roots.AddCert(authority)
	return Certificate{
		CertFile:      pemFile(t, "CERTIFICATE", leafDER),
		KeyFile:       pemFile(t, "PRIVATE KEY", keyDER),
		AuthorityFile: pemFile(t, "CERTIFICATE", authorityDER),
		Roots:         roots,
	}
}

func pemFile(t testing.TB, kind string, der []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	OK(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return path
}

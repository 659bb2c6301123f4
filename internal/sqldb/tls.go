package sqldb

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/fault"
)

// tlsMode is a value of a URL's tls option. The driver knows each by the same name.
type tlsMode string

const (
	tlsOff       tlsMode = "false"
	tlsPreferred tlsMode = "preferred"   // in clear if the server has no TLS
	tlsRequired  tlsMode = "skip-verify" // with any certificate
	tlsVerified  tlsMode = "true"
)

// tlsModes go from the laxest to the strictest.
var tlsModes = []tlsMode{tlsOff, tlsPreferred, tlsRequired, tlsVerified}

// The ways in which a connection cannot be encrypted as its URL asks.
var (
	ErrNoTLS = fault.New(fault.Unavailable, "STORE_NO_TLS",
		"the database does not offer TLS 1.2 or later; turn that on there, or add ?tls=false to its URL to send everything in clear")
	ErrUntrusted = fault.New(fault.Unavailable, "STORE_UNTRUSTED",
		"the database's certificate is not trusted; it must name the URL's host, and come from an authority in the URL's tls-ca file or, without one, the system's")
)

// encryption is the TLS options of a URL. The zero value means that it has none.
type encryption struct {
	mode   tlsMode
	caFile string
}

func parseEncryption(options url.Values) (encryption, error) {
	for option := range options {
		if option != "tls" && option != "tls-ca" {
			return encryption{}, badURL("has an option other than tls and tls-ca")
		}
	}
	if file := options.Get("tls-ca"); file != "" {
		return encryption{mode: tlsVerified, caFile: file}, nil
	}
	mode := tlsMode(options.Get("tls"))
	if mode != "" && !slices.Contains(tlsModes, mode) {
		return encryption{}, badURL("has a tls option other than true, skip-verify, preferred and false")
	}
	return encryption{mode: mode}, nil
}

// overriddenBy returns other, unless e is the stricter. No options at all are the least strict.
func (e encryption) overriddenBy(other encryption) encryption {
	if slices.Index(tlsModes, other.mode) < slices.Index(tlsModes, e.mode) {
		return e
	}
	return other
}

// WithTLSOf gives u, if it has no TLS options, those of the URL whose place it takes.
// They become part of its text, and so are stored with it.
func (u URL) WithTLSOf(old URL) URL {
	if u.encryption != (encryption{}) {
		return u
	}
	u.encryption = old.encryption
	if u.encryption.caFile != "" {
		u.public.RawQuery = url.Values{"tls-ca": {u.encryption.caFile}}.Encode()
	} else if u.encryption.mode != "" {
		u.public.RawQuery = url.Values{"tls": {string(u.encryption.mode)}}.Encode()
	}
	return u
}

// encrypt sets up the driver's TLS for u.
func (u URL) encrypt(config *mysql.Config) error {
	host, mode := u.public.Hostname(), u.encryption.mode
	if mode == "" {
		mode = tlsRequired
		// What listens on this machine may be a proxy that passes the bytes on, so it is asked for TLS too.
		if strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback() {
			mode = tlsPreferred
		}
	}
	config.TLSConfig = string(mode)

	file := u.encryption.caFile
	if file == "" {
		return nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return fmt.Errorf("read tls-ca: %w", err)
	}
	config.TLS = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: host, MinVersion: tls.VersionTLS12}
	if !config.TLS.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("tls-ca %s holds no PEM certificate", file)
	}
	return nil
}

// tlsClassOf returns the class of a failure to set up TLS, or nil for any other error.
func tlsClassOf(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return ErrUntrusted
	}
	// crypto/tls has no error values for a server that has only older versions.
	if text := err.Error(); errors.Is(err, mysql.ErrNoTLS) || strings.Contains(text, "tls: ") && strings.Contains(text, "protocol version") {
		return ErrNoTLS
	}
	return nil
}

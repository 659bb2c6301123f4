// Package s3test gives tests a place of their own on the S3 server that testenv names.
package s3test

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/gaojian/gaojian/internal/testenv"
)

const bucket = "gaojian-test"

// Place is a prefix that is emptied when the test ends.
type Place struct {
	Client *minio.Client
	Host   string // of the server
	prefix string
}

// New returns an empty place.
func New(t testing.TB) Place {
	t.Helper()
	endpoint, err := url.Parse(testenv.Require(t, testenv.S3Var))
	testenv.OK(t, err)
	client, err := minio.New(endpoint.Host, &minio.Options{Creds: credentials.NewEnvAWS(), Secure: endpoint.Scheme == "https"})
	testenv.OK(t, err)
	if err := client.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}); err != nil {
		exists, _ := client.BucketExists(t.Context(), bucket) // Another test has made it.
		testenv.Equal(t, "the bucket exists after "+err.Error(), exists, true)
	}
	p := Place{Client: client, Host: endpoint.Host, prefix: strings.ToLower(rand.Text()[:12])}
	t.Cleanup(func() {
		for _, key := range p.Keys(t) {
			p.Remove(t, key)
		}
	})
	return p
}

// URL returns the place as --media takes it.
func (p Place) URL() string { return p.URLThrough(p.Host) }

// URLThrough is URL by way of a proxy.
func (p Place) URLThrough(host string) string {
	return "s3://" + bucket + "/" + p.prefix + "?endpoint=" + p.Client.EndpointURL().Scheme + "://" + host
}

// Keys returns those of all objects, without the prefix.
func (p Place) Keys(t testing.TB) (keys []string) {
	t.Helper()
	for object := range p.Client.ListObjectsIter(context.WithoutCancel(t.Context()), bucket, minio.ListObjectsOptions{Prefix: p.prefix + "/", Recursive: true}) {
		testenv.OK(t, object.Err)
		keys = append(keys, strings.TrimPrefix(object.Key, p.prefix+"/"))
	}
	return keys
}

// Put stores an object.
func (p Place) Put(t testing.TB, key string, body []byte) {
	t.Helper()
	_, err := p.Client.PutObject(t.Context(), bucket, p.prefix+"/"+key, bytes.NewReader(body), int64(len(body)), minio.PutObjectOptions{})
	testenv.OK(t, err)
}

// Remove deletes an object.
func (p Place) Remove(t testing.TB, key string) {
	t.Helper()
	testenv.OK(t, p.Client.RemoveObject(context.WithoutCancel(t.Context()), bucket, p.prefix+"/"+key, minio.RemoveObjectOptions{}))
}

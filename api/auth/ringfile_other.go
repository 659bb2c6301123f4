//go:build !unix

package auth

import "os"

// On Windows a file takes its access rules from its directory, and a directory
// cannot be synced.

func keepOwner(*os.File, string) error { return nil }

func syncDir(string) error { return nil }

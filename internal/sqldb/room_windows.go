package sqldb

import "golang.org/x/sys/windows"

// roomIn returns how many bytes may still be written in a directory.
func roomIn(directory string) (bytes uint64, known bool) {
	name, err := windows.UTF16PtrFromString(directory)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &bytes, nil, nil)
	}
	return bytes, err == nil
}

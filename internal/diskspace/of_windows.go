package diskspace

import "golang.org/x/sys/windows"

// Of returns the space of the volume that holds a directory.
func Of(directory string) (space Space, known bool) {
	var free, total uint64
	name, err := windows.UTF16PtrFromString(directory)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return Space{Free: int64(free), Total: int64(total)}, err == nil
}

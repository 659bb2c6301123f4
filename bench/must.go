package main

// A scenario is like a test: its first error ends it, and its clean-ups still run. So it calls ok and must where a test
// would call t.Fatal. Like t.Fatal, they work only on the goroutine that runs the scenario or the child's program.
// Code that runs on other goroutines, such as an operation or a server's handler, returns its errors.

// failure is the panic by which ok reaches attempt.
type failure struct{ cause error }

// ok ends the scenario unless err is nil.
func ok(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// must returns value, or ends the scenario.
func must[T any](value T, err error) T {
	ok(err)
	return value
}

// attempt runs work, and returns the error with which ok or must ended it.
func attempt(work func()) (err error) {
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case failure:
			err = caught.cause
		default:
			panic(caught)
		}
	}()
	work()
	return nil
}

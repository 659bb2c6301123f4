package sqldb

// Classify wraps an error in its class, for whoever uses the driver on a database that is not ours.
func Classify(err error) error { return classify(err) }

package server

// Config is how a server is set up. Its tags make the flags of `gaojian serve`.
type Config struct {
	DataDir string `kong:"-"`

	RolesConfig    `embed:""`
	FrontConfig    `embed:"" group:"Network"`
	LimitsConfig   `embed:"" group:"Limits (0 lifts one)"`
	AuthConfig     `embed:"" group:"Outside token issuer"`
	StoreConfig    `embed:"" group:"Store"`
	WriteConfig    `embed:"" group:"Production"`
	ReadConfig     `embed:"" group:"Read models"`
	CountingConfig `embed:"" group:"Read models"`
	TopicsConfig   `embed:"" group:"Topics"`
	WebConfig      `embed:"" group:"Pages"`
}

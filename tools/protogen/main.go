// Protogen stands in for protoc. It compiles proto files below the current
// directory. With a plugin, it runs that on them and prints the names of the
// files written; without one, it prints their descriptor set.
//
// Imports under google/ come from descriptors linked into this program, so the
// repository needs neither copies of those files nor a schema registry.
//
// Usage:
//
//	protogen -plugin PATH [-opt OPTIONS] FILE...
//	protogen FILE... > SET
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	_ "google.golang.org/genproto/googleapis/api/annotations"
	_ "google.golang.org/genproto/googleapis/api/httpbody"
	_ "google.golang.org/genproto/googleapis/rpc/code"
	_ "google.golang.org/genproto/googleapis/rpc/errdetails"
	_ "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	plugin := flag.String("plugin", "", "`path` of the plugin to run; without one, the descriptor set goes to standard output")
	options := flag.String("opt", "", "comma-separated `options` for the plugin")
	flag.Parse()
	if err := run(context.Background(), *plugin, *options, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "protogen:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, plugin, options string, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name at least one proto file")
	}
	files, err := compile(ctx, paths)
	if err != nil {
		return err
	}
	if plugin != "" {
		return generate(ctx, plugin, &pluginpb.CodeGeneratorRequest{FileToGenerate: paths, Parameter: &options, ProtoFile: files})
	}
	set, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: files})
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(set)
	return err
}

// compile returns the files and their imports, each after everything it
// imports, which is the order plugins require.
func compile(ctx context.Context, paths []string) ([]*descriptorpb.FileDescriptorProto, error) {
	linked := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: file}, err
	})
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(protocompile.CompositeResolver{&protocompile.SourceResolver{}, linked}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	compiled, err := compiler.Compile(ctx, paths...)
	if err != nil {
		return nil, err
	}

	var files []*descriptorpb.FileDescriptorProto
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i))
		}
		descriptor := protodesc.ToFileDescriptorProto(file)
		if descriptor.SourceCodeInfo == nil {
			// Linked-in files have no comments, and the OpenAPI plugin warns about nil.
			descriptor.SourceCodeInfo = &descriptorpb.SourceCodeInfo{}
		}
		files = append(files, descriptor)
	}
	for _, file := range compiled {
		add(file)
	}
	return files, nil
}

func generate(ctx context.Context, plugin string, request *pluginpb.CodeGeneratorRequest) error {
	in, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, plugin)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(in), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(plugin), err)
	}
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(out, &response); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(plugin), err)
	}
	if response.GetError() != "" {
		return fmt.Errorf("%s: %s", filepath.Base(plugin), response.GetError())
	}
	for _, file := range response.GetFile() {
		if err := os.WriteFile(file.GetName(), []byte(file.GetContent()), 0o644); err != nil { //nolint:gosec // Source files are not secret.
			return err
		}
		fmt.Println(file.GetName())
	}
	return nil
}

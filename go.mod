module github.com/gaojian/gaojian

go 1.26.0

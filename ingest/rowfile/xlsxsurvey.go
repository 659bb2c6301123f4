package rowfile

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/xuri/excelize/v2"
	"golang.org/x/net/html/charset"
)

var (
	longNumberTag = regexp.MustCompile(`^(?:\w+:)?v>(\d{15,}0)<`)
	mergeTag      = regexp.MustCompile(`^(?:\w+:)?mergeCell\s+ref=["'](\w+):(\w+)`)
)

// survey holds two facts that excelize gives only by loading a whole sheet. It
// covers all sheets at once, which can refuse a good row but not pass a bad one.
type survey struct {
	longNumbers map[string]bool // stored as numbers, so digits past the 15th may have become zeros
	merged      map[place]bool  // cells that show the value of the cell above
}

type place struct{ column, line int }

// surveyWorkbook notes merged cells only in the given columns, which count from 0.
func surveyWorkbook(packed []byte, columns []int) (*survey, error) {
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return nil, badWorkbook(err)
	}
	s := &survey{longNumbers: map[string]bool{}, merged: map[place]bool{}}
	for _, file := range archive.File {
		name := strings.ReplaceAll(file.Name, `\`, "/") // as excelize reads it
		sheet := path.Dir(name) == "xl/worksheets"
		if sheet && path.Ext(name) == ".xml" || strings.EqualFold(name, "xl/sharedStrings.xml") {
			err = checkXML(file)
		}
		if sheet && err == nil {
			err = s.scan(file, columns)
		}
		if err != nil {
			return nil, badWorkbook(err)
		}
	}
	return s, nil
}

// checkXML finds the damage that excelize would take for the end of a part.
func checkXML(file *zip.File) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	decoder := xml.NewDecoder(content)
	decoder.CharsetReader = charset.NewReaderLabel
	for err == nil {
		_, err = decoder.Token()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *survey) scan(file *zip.File, columns []int) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	for tags := bufio.NewReader(content); ; {
		tag, err := tags.ReadSlice('<')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if bytes.HasSuffix(tag, []byte("0<")) {
			if m := longNumberTag.FindSubmatch(tag); m != nil {
				s.longNumbers[string(m[1])] = true
			}
		} else if bytes.Contains(tag, []byte("mergeCell")) {
			if m := mergeTag.FindSubmatch(tag); m != nil {
				s.merge(string(m[1]), string(m[2]), columns)
			}
		}
	}
}

func (s *survey) merge(from, to string, columns []int) {
	left, top, fromErr := excelize.CellNameToCoordinates(from)
	right, bottom, toErr := excelize.CellNameToCoordinates(to)
	if fromErr != nil || toErr != nil {
		return
	}
	for _, column := range columns {
		for line := top + 1; line <= bottom && left <= column+1 && column+1 <= right; line++ {
			s.merged[place{column, line}] = true
		}
	}
}

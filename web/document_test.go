package web_test

import (
	"cmp"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/gaojian/gaojian/internal/testenv"
)

// visitorAt is a visitor to a server that is not in the test's process.
func visitorAt(t testing.TB, address string) *visitor {
	t.Helper()
	jar, err := cookiejar.New(nil)
	testenv.OK(t, err)
	root, err := url.Parse(address)
	testenv.OK(t, err)
	return &visitor{t: t, root: root, client: &http.Client{Jar: jar}, header: http.Header{}}
}

// document is a page as a browser holds it. Its forms send what a browser would, so a test names only what a person touches.
type document struct {
	page
	visitor *visitor
	root    *html.Node
}

func (v *visitor) open(address string) document {
	v.t.Helper()
	return v.parse(v.get(address))
}

func (v *visitor) parse(p page) document {
	v.t.Helper()
	root, err := html.Parse(strings.NewReader(p.body))
	testenv.OK(v.t, err)
	return document{page: p, visitor: v, root: root}
}

// find returns the first element that has an attribute with a value.
func (d document) find(name, value string) *html.Node {
	d.t.Helper()
	for n := range d.root.Descendants() {
		if attribute(n, name) == value && enclosing(n, "template") == nil {
			return n
		}
	}
	d.t.Fatalf("%s (status %d) has nothing with %s=%q:\n%s", d.url, d.status, name, value, textOf(d.root))
	return nil
}

// text returns the words in the element that has an id.
func (d document) text(id string) string {
	d.t.Helper()
	return strings.Join(strings.Fields(textOf(d.find("id", id))), " ")
}

// fill replaces the text of the first box that has a name.
func (d document) fill(name, text string) document {
	d.t.Helper()
	box := d.find("name", name)
	box.Attr = slices.Insert(box.Attr, 0, html.Attribute{Key: "value", Val: text})
	return d
}

func (d document) tick(id string) document {
	d.t.Helper()
	box := d.find("id", id)
	box.Attr = append(box.Attr, html.Attribute{Key: "checked"})
	return d
}

// press follows a link, or sends a button's form. It finds either by an attribute.
func (d document) press(name, value string) document {
	d.t.Helper()
	pressed := d.find(name, value)
	if pressed.Data == "a" {
		return d.visitor.open(d.resolve(attribute(pressed, "href")).String())
	}
	form, fields := d.formOf(pressed), url.Values{}
	for n := range d.root.Descendants() {
		if sent, ok := sentBy(n, pressed); ok && d.formOf(n) == form {
			fields.Add(attribute(n, "name"), sent)
		}
	}
	to := d.resolve(cmp.Or(attribute(pressed, "formaction"), attribute(form, "action")))
	if cmp.Or(attribute(pressed, "formmethod"), attribute(form, "method")) == "post" {
		return d.visitor.parse(d.visitor.post(to.String(), fields))
	}
	to.RawQuery = fields.Encode()
	return d.visitor.open(to.String())
}

func (d document) resolve(address string) *url.URL {
	d.t.Helper()
	to, err := d.url.Parse(address)
	testenv.OK(d.t, err)
	return to
}

func (d document) formOf(control *html.Node) *html.Node {
	if id := attribute(control, "form"); id != "" {
		return d.find("id", id)
	}
	return enclosing(control, "form")
}

// sentBy returns the value that an element adds to its form, if it adds one.
func sentBy(n, pressed *html.Node) (string, bool) {
	if attribute(n, "name") == "" || hasAttribute(n, "disabled") || enclosing(n, "template") != nil {
		return "", false
	}
	value := attribute(n, "value")
	switch n.Data {
	case "button":
		return value, n == pressed
	case "input":
		if kind := attribute(n, "type"); kind == "checkbox" || kind == "radio" {
			return cmp.Or(value, "on"), hasAttribute(n, "checked")
		}
		return value, true
	case "textarea":
		if !hasAttribute(n, "value") && n.FirstChild != nil {
			value = n.FirstChild.Data
		}
		return strings.ReplaceAll(value, "\n", "\r\n"), true
	case "select":
		var chosen *html.Node
		for option := range n.Descendants() {
			if option.Data == "option" && (chosen == nil || hasAttribute(option, "selected")) {
				chosen = option
			}
		}
		return attribute(chosen, "value"), true
	default:
		return "", false
	}
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

func hasAttribute(n *html.Node, name string) bool {
	return slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name })
}

func enclosing(n *html.Node, tag string) *html.Node {
	for ancestor := range n.Ancestors() {
		if ancestor.Data == tag {
			return ancestor
		}
	}
	return nil
}

func textOf(n *html.Node) string {
	var pieces []string
	for n := range n.Descendants() {
		if n.Type == html.TextNode {
			pieces = append(pieces, n.Data)
		}
	}
	return strings.Join(pieces, " ")
}

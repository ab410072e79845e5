//go:build install

// Package install checks that a release can be installed. It may download
// modules, and so is behind a build tag.
package install

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/weir-go/weir/internal/test/testkit"
)

const root, version = "github.com/weir-go/weir", "v0.2.0"

var modules = []string{"", "echov5", "fiberv3", "grpc", "core/otellimit"}

func command(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd, errors := exec.Command(args[0], args[1:]...), new(strings.Builder)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), errors
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, errors)
	}
	return strings.TrimSpace(string(out))
}

// release commits the working tree to a throw-away repository, and tags each module.
func release(t *testing.T) (repo string) {
	checkout, err := filepath.Abs("../../../..")
	testkit.NoError(t, err)
	repo = t.TempDir()
	git := func(args ...string) {
		command(t, repo, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, append([]string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	git("init", "-q")
	git("--work-tree", checkout, "add", "-A")
	git("commit", "-qm", "release")
	for _, dir := range modules {
		git("tag", path.Join(dir, version))
	}
	return repo
}

// serveZips lays a release out as a module proxy.
func serveZips(t *testing.T, repo string) (url string) {
	proxy := t.TempDir()
	for _, dir := range modules {
		m := module.Version{Path: path.Join(root, dir), Version: version}
		var zipped bytes.Buffer
		testkit.NoError(t, zip.CreateFromVCS(&zipped, m, repo, "HEAD", dir))
		versions := filepath.Join(proxy, m.Path, "@v")
		testkit.NoError(t, os.MkdirAll(versions, 0o700))
		for name, text := range map[string]string{
			"list": version, version + ".info": fmt.Sprintf(`{"Version":%q}`, version), version + ".zip": zipped.String(),
			version + ".mod": command(t, repo, nil, "git", "show", "HEAD:"+path.Join(dir, "go.mod")) + "\n",
		} {
			testkit.NoError(t, os.WriteFile(filepath.Join(versions, name), []byte(text), 0o600))
		}
	}
	return "file://" + proxy
}

// otherModules is a GOPROXY that begins with what this machine has downloaded, and was checked then.
func otherModules(t *testing.T) string {
	return "file://" + command(t, ".", nil, "go", "env", "GOMODCACHE") + "/cache/download," + command(t, ".", nil, "go", "env", "GOPROXY")
}

// user is a program outside the checkout.
type user struct {
	t   *testing.T
	dir string
	env []string
}

// newUser copies a program from testdata, and gives it a go.mod that requires modules.
func newUser(t *testing.T, program string, env []string, modules ...string) user {
	u := user{t, t.TempDir(), env}
	testkit.NoError(t, os.CopyFS(u.dir, os.DirFS(filepath.Join("testdata", program))))
	goMod := "module example.com/user\ngo 1.25.0\nrequire (\n" + strings.Join(modules, "\n") + "\n)\n"
	testkit.NoError(t, os.WriteFile(filepath.Join(u.dir, "go.mod"), []byte(goMod), 0o600))
	return u
}

func (u user) run(args ...string) string {
	u.t.Helper()
	return command(u.t, u.dir, u.env, append([]string{"go"}, args...)...)
}

// keeps checks the program's go line, and the versions of its modules.
func (u user) keeps(modules ...string) {
	u.t.Helper()
	for _, want := range append(modules, "go 1.25.0") {
		name, _, _ := strings.Cut(want, " ")
		testkit.Equal(u.t, "the version", u.run("list", "-m", name), want)
	}
}

func TestInstalling(t *testing.T) {
	repo, others := release(t), otherModules(t)
	// The module cache is the test's own, since each run's release differs. Its
	// parts share it, because unpacking the other modules is most of their time.
	cache := t.TempDir()
	common := []string{"GOMODCACHE=" + cache, "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath -buildvcs=false -mod=mod"}
	// No module is private, as by default. GONOPROXY=none would differ: see "Releases" in docs/architecture.md.
	fromZips := slices.Concat(common, []string{"GOPROXY=" + serveZips(t, repo) + "," + others, "GOENV=off", "GONOPROXY=", "GOPRIVATE="})
	fromGit := slices.Concat(common, []string{"GOPROXY=" + others, "GONOPROXY=" + root, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + root})
	forgetWeir := func(t *testing.T) {
		for _, fetched := range []string{".", "cache/download"} {
			testkit.NoError(t, os.RemoveAll(filepath.Join(cache, fetched, path.Dir(root))))
		}
	}

	t.Run("a program keeps its own versions", func(t *testing.T) {
		own := []string{
			"github.com/gin-gonic/gin v1.10.1", "github.com/labstack/echo/v4 v4.13.3", "github.com/prometheus/client_golang v1.20.5",
			"github.com/redis/go-redis/v9 v9.20.0",
		}
		for nested, library := range map[string]string{"/grpc": "google.golang.org/grpc v1.82.1", "/core/otellimit": "go.opentelemetry.io/otel v1.28.0"} {
			all := append(slices.Clone(own), library)
			u := newUser(t, "gin", fromZips, all...)
			u.run("get", root+nested+"@"+version)
			u.keeps(append(all, root+nested+" "+version)...)
		}
	})
	t.Run("a program with private modules adds a nested module after the root", func(t *testing.T) {
		forgetWeir(t)
		u := newUser(t, "gin", append(slices.Clone(fromZips), "GOPRIVATE=example.com"))
		u.run("get", root+"@"+version)
		u.run("get", root+"/core/otellimit")
		u.keeps(root + "/core/otellimit " + version)
	})
	t.Run("a program on gin keeps its versions after go mod tidy", func(t *testing.T) {
		const gin = "github.com/gin-gonic/gin v1.10.1"
		u := newUser(t, "gin", fromZips, gin, root+" "+version)
		u.run("mod", "tidy")
		u.keeps(gin, root+" "+version)
	})
	for name, env := range map[string][]string{"git": fromGit, "zips": fromZips} {
		t.Run("a program sees a 429 with a release from "+name, func(t *testing.T) {
			forgetWeir(t)
			var nested []string
			for _, dir := range modules[1:] {
				nested = append(nested, path.Join(root, dir)+" "+version)
			}
			u := newUser(t, "user", env, nested...)
			testkit.Equal(t, "the statuses", u.run("run", "."), "net/http 404 429\necho v5 404 429\nfiber v3 404 429\ngRPC OK ResourceExhausted")
			u.keeps()
		})
	}
}

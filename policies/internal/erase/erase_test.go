package erase

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func eraseObject(object map[string]any, root string) (map[string]any, []string) {
	e := Eraser{Keys: []string{"example.com/token", "password"}}
	kept := e.Object(object, root)
	return kept, e.Pointers
}

func TestPointersOfADeepObjectAreBounded(t *testing.T) {
	object := map[string]any{}
	for range 5000 {
		object = map[string]any{"args": 1, "a-rather-long-key": object}
	}
	var e Eraser
	kept, _ := json.Marshal(e.Object(object, ""))
	if !e.TooMany || len(strings.Join(e.Pointers, "")) > 2*maxPointerBytes || strings.Contains(string(kept), "args") {
		t.Errorf("listed %d pointers, and too many is %v", len(e.Pointers), e.TooMany)
	}
}

func TestObject(t *testing.T) {
	for name, tc := range map[string]struct {
		object, want string
		erased       []string
	}{
		"a container keeps the names of its variables": {
			`{containers: [{image: i, command: [S], args: [S], env: [{name: A, value: S}, {name: B, valueFrom: {secretKeyRef: {name: s}}}], envFrom: [{prefix: p}]}]}`,
			`{containers: [{image: i, env: [{name: A}, {name: B, valueFrom: {secretKeyRef: {name: s}}}], envFrom: [{prefix: p}]}]}`,
			[]string{"/o/containers/0/args", "/o/containers/0/command", "/o/containers/0/env/0/value"},
		},
		"probes and hooks": {
			`{preStop: {exec: {command: [S]}}, probe: {httpHeaders: [{name: Authorization, value: S}]}}`,
			`{preStop: {exec: {}}, probe: {httpHeaders: [{name: Authorization}]}}`,
			[]string{"/o/preStop/exec/command", "/o/probe/httpHeaders/0/value"},
		},
		"a Secret at any depth, but no ConfigMap": {
			`{items: [{kind: Secret, data: {k: S}, stringData: {k: S}}, {kind: ConfigMap, data: {k: v}}]}`,
			`{items: [{kind: Secret}, {kind: ConfigMap, data: {k: v}}]}`,
			[]string{"/o/items/0/data", "/o/items/0/stringData"},
		},
		"custom resources' own forms": {
			`{entrypoint: S, env: [A=S], envVars: {A: S}, extraEnv: [{name: A, value: S}], runtimeEnvYAML: S}`,
			`{extraEnv: [{name: A}]}`,
			[]string{"/o/entrypoint", "/o/env", "/o/envVars", "/o/extraEnv/0/value", "/o/runtimeEnvYAML"},
		},
		"other tools' copies, Ray's config and the configured keys": {
			`{annotations: {kapp.k14s.io/original: S, example.com/token: S, kapp.k14s.io/identity: i}, serveConfigV2: S, db: {password: S}}`,
			`{annotations: {kapp.k14s.io/identity: i}, db: {}}`,
			[]string{"/o/annotations/example.com~1token", "/o/annotations/kapp.k14s.io~1original", "/o/db/password", "/o/serveConfigV2"},
		},
		"labels and tolerations stay, kubectl's copy goes": {
			`{labels: {env: prod}, annotations: {command: x, kubectl.kubernetes.io/last-applied-configuration: S}, tolerations: [{value: v}]}`,
			`{labels: {env: prod}, annotations: {command: x}, tolerations: [{value: v}]}`,
			[]string{"/o/annotations/kubectl.kubernetes.io~1last-applied-configuration"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			object := parse(t, tc.object)
			got, erased := eraseObject(object, "/o")
			if diff := cmp.Diff([]any{parse(t, tc.want), tc.erased, parse(t, tc.object)}, []any{got, erased, object}); diff != "" {
				t.Errorf("copy, pointers and original (-want +got):\n%s", diff)
			}
		})
	}
}

func FuzzObject(f *testing.F) {
	f.Add(`{"kind": "Secret", "data": {}, "env": [{"name": "a", "value": "b"}, null], "a": [[{"args": 1}]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var object map[string]any
		if json.Unmarshal([]byte(text), &object) != nil {
			return
		}
		once, erased := eraseObject(object, "")
		if _, again := eraseObject(once, ""); len(again) > 0 {
			t.Errorf("a second pass still found %q", again)
		}
		if cmp.Equal(object, once) != (len(erased) == 0) {
			t.Errorf("%v became %v, with %q listed as erased", object, once, erased)
		}
	})
}

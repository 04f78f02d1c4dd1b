package policies

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func excludeSample() *ExcludeInput {
	return &ExcludeInput{
		Node:      alignedInput().Node,
		Resources: []string{"cpu", "example.com/fpga", "hugepages-2Mi", "memory", "nvidia.com/gpu"},
		Pods:      []Pod{{Namespace: "ci-1", Name: "job-a"}, {Namespace: "ci-1", Name: "job-7"}, {Namespace: "prod", Name: "job-a"}},
	}
}

func TestExclude(t *testing.T) {
	const pkg = "package topokeeper.exclude\n"
	keepOnly, err := os.ReadFile("examples/keep-only-devices/keep_only_devices.rego")
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		files     policyTree
		want      Exclusions
		readsPods bool
	}{
		"nothing": {},
		"NFD's file matches names exactly": {
			files: policyTree{"config.yaml": "excludeList:\n  worker: [memory]\n  Worker: [cpu]\n  work*: [cpu]\n  '*': [hugepages-2Mi]"},
			want:  Exclusions{Resources: []string{"hugepages-2Mi", "memory"}},
		},
		"RTE's file": {
			files:     policyTree{"config.yaml": "kubelet: {topologyManagerScope: pod}\nresourceExclude: {worker: [cpu]}\npodExclude:\n- {namespacePattern: ci-*, namePattern: 'job-[^0-9]'}\n- namespacePattern: prod"},
			want:      Exclusions{Resources: []string{"cpu"}, Pods: []string{"ci-1/job-a"}},
			readsPods: true,
		},
		"RTE's file on OpenShift 4.17": {
			files:     policyTree{"config.yaml": "podExcludes:\n  ci-*: \"*\"\ntopologyManagerPolicy: single-numa-node\ntopologyManagerScope: pod\n"},
			want:      Exclusions{Pods: []string{"ci-1/job-7", "ci-1/job-a"}},
			readsPods: true,
		},
		"keep only these devices": {files: policyTree{"a.rego": string(keepOnly)}, want: Exclusions{Resources: []string{"example.com/fpga"}}},
		"files and lists add up": {
			files: policyTree{
				"config.yaml": "excludeList: {'*': [memory]}\npodExclude: [{namespacePattern: prod, namePattern: '*'}]",
				"a.rego":      pkg + `resources contains "cpu" if input.node.labels["example.com/rack"] == "r1"`,
				"b.rego":      pkg + "resources contains \"memory\"\npods contains \"ci-1/job-7\"",
			},
			want:      Exclusions{Resources: []string{"cpu", "memory"}, Pods: []string{"ci-1/job-7", "prod/job-a"}},
			readsPods: true,
		},
		"a whole set": {files: policyTree{"a.rego": pkg + `resources := {"cpu"}`}, want: Exclusions{Resources: []string{"cpu"}}},
		"resources may depend on pods": {
			files:     policyTree{"a.rego": pkg + "busy if count(input.pods) > 2\nresources contains \"cpu\" if busy"},
			want:      Exclusions{Resources: []string{"cpu"}},
			readsPods: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := mustLoadPolicy(t, tc.files.options(t))
			got, err := e.Exclude(t.Context(), excludeSample())
			if diff := cmp.Diff(tc.want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Errorf("error %v, (-want +got):\n%s", err, diff)
			}
			if state := e.State(); state.Excludes != (tc.files != nil) || state.ExcludesPods != tc.readsPods {
				t.Errorf("got state %+v", state)
			}
		})
	}
}

func TestAnExcludeRuleThatFailsKeepsItsLastResult(t *testing.T) {
	for reason, failure := range map[string]string{
		"eval_builtin_error": `regex.match(input.node.name, "")`,
		"overran its time":   endlessRego,
	} {
		module := `package topokeeper.exclude
			resources contains input.node.name
			resources contains "x" if { input.node.name == "("; ` + failure + ` }
			pods contains input.node.name`
		options := policyTree{"a.rego": module}.options(t)
		options.Timeout = DefaultTimeout
		e, in := mustLoadPolicy(t, options), excludeSample()
		if _, err := e.Exclude(t.Context(), in); err != nil {
			t.Fatal(err)
		}
		in.Node = &Node{Name: "("}
		got, err := e.Exclude(t.Context(), in)
		wantErrorText(t, err, "topokeeper.exclude.resources", reason)
		if diff := cmp.Diff(Exclusions{Resources: []string{"worker"}, Pods: []string{"("}}, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

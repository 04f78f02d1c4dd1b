package manifest

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/policies"
)

// scene is what the rules judge: manifests for a cluster, or else the input at a node.
// In its texts @ stands for the prefix of Kueue's annotations.
type scene struct{ objects, old, version, gates, node string }

const (
	queued = "labels: {kueue.x-k8s.io/queue-name: q}"
	racks  = "\n---\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: dc}, spec: {levels: [{nodeLabel: block}, {nodeLabel: rack}]}}"
)

// job has 8 pods.
func job(annotations string) scene {
	return scene{objects: "{apiVersion: batch/v1, kind: Job, metadata: {" + queued + "}, spec: {parallelism: 8, template: {metadata: {annotations: {" + annotations + "}}}}}"}
}

func sliced(size string) scene {
	return job(`@slice-required-topology: rack, @slice-size: "` + size + `"`)
}

func layered(layers string) scene {
	return job(`@slice-required-topology-constraints: '` + layers + `'`)
}

const spreadByBlock = `@topology-spreading: '{"rules": [{"topologyKey": "block", "maxShareAllowingPlacement": "0.5"}]}'`

// group has one leader and 4 workers.
func group(leader, workers string) scene {
	return scene{objects: "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {" + queued + "}, spec: {replicatedJobs: [" +
		"{replicas: 1, template: {spec: {template: {metadata: {annotations: {" + leader + "}}}}}}, " +
		"{replicas: 4, template: {spec: {template: {metadata: {annotations: {" + workers + "}}}}}}]}}"}
}

func podSpec(spec string) scene {
	return scene{objects: "{apiVersion: v1, kind: Pod, metadata: {" + queued + "}, spec: " + spec + "}"}
}

func claim(devices string) scene {
	return scene{objects: "{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: first}, spec: {devices: {" + devices + "}}}"}
}

func request(fields string) scene { return claim("requests: [{name: gpu, " + fields + "}]") }

func tolerating(toleration string) scene {
	return request("exactly: {deviceClassName: c, tolerations: [{" + toleration + "}]}")
}

// allocated is a claim that holds the devices near and other. The device spare is beside near, and free.
func allocated(other string) scene {
	const beside = "attributes: {numaNode: {int: 0}, resource.kubernetes.io/pcieRoot: {string: a}}"
	return scene{objects: `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c}, status: {allocation: {devices: {results: [
		{driver: d, pool: p, device: near}, {driver: d, pool: p, device: other}]}}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s}, spec: {driver: d, pool: {name: p}, devices: [
		{name: near, ` + beside + `}, {name: spare, ` + beside + `}, {name: other, ` + other + `}]}}`}
}

func taintRule(spec string) scene {
	return scene{objects: "{apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, metadata: {name: r}, spec: {taint: {key: k, effect: NoExecute}" + spec + "}}"}
}

func onNode(annotations, selector string) scene {
	return scene{node: "{at: node, node: {labels: {kubernetes.io/hostname: n1, rack: r1}}, container: {}, pod: {annotations: {" + annotations + "}, nodeSelector: {" + selector + "}}}"}
}

func (s scene) with(gates string) scene { s.gates = gates; return s }
func (s scene) on(version string) scene { s.version = version; return s }
func (s scene) and(more string) scene   { s.objects += more; return s }

// edit takes pairs of an old and a new text.
func (s scene) edit(pairs ...string) scene {
	r := strings.NewReplacer(pairs...)
	return scene{r.Replace(s.objects), s.old, r.Replace(s.version), r.Replace(s.gates), r.Replace(s.node)}
}

func (s scene) findings(t *testing.T, engine *policies.Engine) (found []policies.Finding) {
	t.Helper()
	s = s.edit("@", "kueue.x-k8s.io/podset-")
	if s.node != "" {
		var in policies.Input
		if err := yaml.UnmarshalStrict([]byte(s.node), &in); err != nil {
			t.Fatal(err)
		}
		return engine.Decide(t.Context(), &in).Result.Findings
	}
	cluster, err := policies.NewCluster(cmp.Or(s.version, "1.37"), s.gates)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range findingsIn(t, Checker{Engine: engine, Cluster: cluster, Old: objectsIn(t, []byte(s.old))}, []byte(s.objects)) {
		found = append(found, policies.Finding{Rule: f.Rule, Action: f.Action, Message: f.Message})
	}
	return found
}

// advice is a part of a rule's message, a scene that earns it, and the edit that follows it.
type advice struct {
	text  string
	given scene
	edit  []string
}

func change(pairs ...string) []string { return pairs }

var (
	enableGate = change("=false", "=true")

	grouped      = "@group-name: g, @required-topology: rack"
	admitted     = "kueue.x-k8s.io/workload: w, "
	pinnedToHost = "kubernetes.io/hostname: n1"
	twoLayers    = `[{"topology": "block", "size": 4}, {"topology": "rack", "size": 2}]`
)

var kueueAdvice = map[string][]advice{
	"annotation-unquoted": {{`quote it: "8080"`, job("port: 8080"), change("8080", `"8080"`)}},
	"kueue-direct-claim": {
		{"use resourceClaimTemplateName", podSpec("{resourceClaims: [{name: a, resourceClaimName: b}]}"), change("ClaimName", "ClaimTemplateName")},
	},
	"pod-not-pinned": {
		{
			"give it CPU and memory limits", podSpec("{containers: [{name: a, resources: {limits: {cpu: 4, memory: 1Gi}}}, {name: logs}]}"),
			change("name: logs", "name: logs, resources: {limits: {cpu: 100m, memory: 50Mi}}"),
		},
		{
			"that equal its requests", podSpec("{containers: [{name: a, resources: {limits: {cpu: 4, memory: 1Gi}}}], " +
				"initContainers: [{name: b, resources: {requests: {cpu: 1}, limits: {cpu: 2, memory: 1Gi}}}]}"), change("cpu: 2", "cpu: 1"),
		},
	},
	"tas-annotation-value": {
		{"name a node label", job("@required-topology: the rack"), change("the rack", "rack")},
		{`quote it: "4"`, job("@slice-required-topology: rack, @slice-size: 4"), change("size: 4", `size: "4"`)},
		{`write "true"`, job(`@unconstrained-topology: "yes"`), change("yes", "true")},
		{"is on; remove it", job(`@unconstrained-topology: "false"`).with("TASRejectFalseUnconstrainedTopology=true"), change(`@unconstrained-topology: "false"`, "")},
		{"write a whole number", sliced("4.0"), change("4.0", "4")},
	},
	"tas-constraints": {
		{"enable it", layered(twoLayers).with("TASMultiLayerTopology=false"), enableGate},
		{
			"or use podset-slice-required-topology and podset-slice-size", layered("[]").with("TASMultiLayerTopology=false"),
			change("-constraints: '[]'", `: rack, @slice-size: "4"`),
		},
		{
			"write that slice as the first layer", job(`@slice-required-topology: block, @slice-size: "4", @slice-required-topology-constraints: '[{"topology": "rack", "size": 2}]'`),
			change(`@slice-required-topology: block, @slice-size: "4", `, "", "'[", `'[{"topology": "block", "size": 4}, `),
		},
		{`write JSON such as [{"topology": "example.com/rack", "size": 4}]`, layered("rack=4"), change("rack=4", `[{"topology": "example.com/rack", "size": 4}]`)},
		{"give 1 to 3", layered("[]"), change("[]", twoLayers)},
		{"give each layer its own level", layered(`[{"topology": "rack", "size": 4}, {"topology": "rack", "size": 2}]`), change(`"rack", "size": 4`, `"block", "size": 4`)},
		{"set it to 1 or more", layered(`[{"topology": "rack", "size": 0}]`), change("0", "1")},
		{"choose a divisor", layered(twoLayers).edit("2", "3"), change("3", "2")},
		{"make the count a multiple", layered(twoLayers).edit("8,", "6,"), change("6,", "12,")},
	},
	"tas-disabled": {
		{"enable the gate", job("@required-topology: rack").with("TopologyAwareScheduling=false"), enableGate},
		{"remove the request", job("@required-topology: rack").with("TopologyAwareScheduling=false"), change("@required-topology: rack", "")},
	},
	"tas-elastic-job": {
		{
			"use podset-unconstrained-topology", job("@required-topology: rack").edit(queued, queued+`, annotations: {kueue.x-k8s.io/elastic-job: "true"}`),
			change("required-topology: rack", `unconstrained-topology: "true"`),
		},
	},
	"tas-exclusive-mode": {{"keep one", job("@required-topology: rack, @preferred-topology: rack"), change(", @preferred-topology: rack", "")}},
	"tas-group-name": {
		{`use a name such as "group-7"`, group(grouped, grouped).edit("name: g", `name: "7"`), change(`"7"`, "group-7")},
		{"add podset-required-topology", group("@group-name: g", "@group-name: g"), change("@group-name: g", grouped)},
		{"enable Kueue's gate", group(grouped, grouped+`, @slice-required-topology: rack, @slice-size: "2"`).with("TASGroupedPodSetSlicing=false"), enableGate},
		{"give its name to exactly two", group(grouped, "a: b"), change("a: b", grouped)},
		{"give both pod sets the same one", group(grouped, "@group-name: g, @preferred-topology: rack"), change("preferred", "required")},
		{"the same podset-topology-spreading", group(grouped+", a: b", grouped+", "+spreadByBlock).with("TASTopologySpreading=true"), change("a: b", spreadByBlock)},
		{"make one pod set a single leader", group(grouped, grouped).edit("replicas: 1", "replicas: 2"), change("replicas: 2", "replicas: 1")},
	},
	"tas-level-too-long": {
		{"use a shorter node label", job("@required-topology: example.com/" + strings.Repeat("x", 60)), change("xx", "x")},
		{"shorten it", group(grouped, grouped).edit("name: g", "name: "+strings.Repeat("z", 300)), change("zz", "z")},
	},
	"tas-misplaced-annotation": {
		{
			"move it to spec.template.metadata.annotations", job("a: b").edit(queued, queued+", annotations: {@required-topology: rack}"),
			change("@required-topology: rack", "", "a: b", "@required-topology: rack"),
		},
		{"make it an annotation", job("@required-topology: rack").edit("annotations", "labels"), change("labels: {@", "annotations: {@")},
	},
	"tas-no-queue": {
		{"add the label kueue.x-k8s.io/queue-name", job("@required-topology: rack").edit(queued, "name: j"), change("name: j", queued)},
		{
			"set spec.queueName",
			scene{objects: "{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, spec: {podSets: [{topologyRequest: {required: rack}}]}}"},
			change("spec: {", "spec: {queueName: q, "),
		},
	},
	"tas-slice-exceeds-count": {
		{"lower the size", sliced("16"), change("16", "8")},
		{"run more pods", sliced("16"), change("parallelism: 8", "parallelism: 16")},
	},
	"tas-slice-pair": {
		{"set both", job(`@slice-size: "4"`), change("@", "@slice-required-topology: rack, @")},
		{"or neither", job(`@slice-size: "4"`), change(`@slice-size: "4"`, "")},
	},
	"tas-slice-remainder": {{"make the count a multiple", sliced("3").with("TASPartialSlices=false"), change("parallelism: 8", "parallelism: 9")}},
	"tas-spreading": {
		{"enable the gate", job("@required-topology: rack, " + spreadByBlock).with("TASTopologySpreading=false"), enableGate},
		{"add podset-required-topology", job(spreadByBlock).with("TASTopologySpreading=true"), change("@", "@required-topology: rack, @")},
		{`write a share such as "0.5"`, job("@required-topology: rack, "+spreadByBlock).edit("0.5", "50").with("TASTopologySpreading=true"), change("50", "0.5")},
	},
	"tas-unconstrained-false": {{`write "true"`, job(`@unconstrained-topology: "false"`), change("false", "true")}},
	"tas-unknown-annotation":  {{"is kueue.x-k8s.io/podset-required-topology", job("@require-topology: rack"), change("require-", "required-")}},
	"tas-unknown-level": {
		{"use one of block, rack", job("@required-topology: row").and(racks), change("row", "rack")},
		{
			"from coarse to fine", job(`@required-topology: rack, @slice-required-topology: block, @slice-size: "4"`).and(racks),
			change("topology: rack", "topology: block", "topology: block", "topology: rack"),
		},
		{
			"spread over that level or a coarser one", job("@required-topology: block, "+spreadByBlock).edit(`"block"`, `"rack"`).and(racks).with("TASTopologySpreading=true"),
			change(`"rack"`, `"block"`),
		},
	},
	"tas-unknown-topology": {
		{"use one of dc", scene{objects: "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, spec: {topologyName: dcc}}" + racks}, change("dcc", "dc")},
	},

	"tas-node-missing-level": {
		{"label the node", onNode(admitted+"@required-topology: row", pinnedToHost), change("rack: r1", "rack: r1, row: a")},
		{"correct the level", onNode(admitted+"@required-topology: row", pinnedToHost), change("row", "rack")},
	},
	// Kueue answers the next three by writing the pod's selector or marks.
	"tas-not-pinned": {{"use a flavor with a topologyName", onNode(admitted+"@required-topology: rack", ""), change("Selector: {", "Selector: {"+pinnedToHost)}},
	"tas-request-ignored": {
		{"label its workload", onNode("@required-topology: rack", ""), change("@", admitted+"@", "Selector: {", "Selector: {"+pinnedToHost)},
		{
			"add podset-required-topology", onNode(admitted+`@slice-required-topology: rack, @slice-size: "4"`, ""),
			change(admitted, admitted+"@required-topology: rack, ", "Selector: {", "Selector: {"+pinnedToHost),
		},
	},
	"tas-selector-drift": {{"restore the label", onNode(admitted+"@required-topology: rack", "rack: r2"), change("r1", "r2")}},
}

const (
	exact        = "exactly: {deviceClassName: c}"
	alternatives = "firstAvailable: [{name: a, deviceClassName: c}]"
	tolerates    = "key: ecc, effect: NoSchedule"
	withCapacity = "exactly: {deviceClassName: c, capacity: {requests: {cpu: 1}}}"
)

var draAdvice = map[string][]advice{
	"dra-api-version": {
		{"use resource.k8s.io/v1alpha3", taintRule(", deviceSelector: {driver: d}").on("1.35"), change("io/v1", "io/v1alpha3")},
		{"upgrade the cluster", taintRule(", deviceSelector: {driver: d}").on("1.32"), change("1.32", "1.37")},
	},
	"dra-device-evicting": {
		{"remove the taint", allocated("taints: [{key: ecc, effect: NoExecute}]"), change("{key: ecc, effect: NoExecute}", "")},
		{
			"a toleration whose effect is NoExecute", allocated("taints: [{key: ecc, effect: NoExecute}]"),
			change("device: other", "device: other, tolerations: [{key: ecc, effect: NoExecute}]"),
		},
	},
	"dra-device-tainted": {{"to get another device", allocated("taints: [{" + tolerates + "}]"), change("device: other", "device: spare")}},
	"dra-field-dropped": {
		{"enable the gate", request(withCapacity).with("DRAConsumableCapacity=false"), enableGate},
		{"remove the field", request(withCapacity).on("1.35"), change(withCapacity, exact)},
		{"upgrade the cluster", request("exactly: {derivedAttributes: [{name: a/b}]}").on("1.36").with("DRADerivedAttributes=false"), change("1.36", "1.37", "=false", "=true")},
	},
	"dra-numa-alignment": {{"select devices by their NUMA attribute", allocated("attributes: {numaNode: {int: 1}}"), change("device: other", "device: spare")}},
	"dra-pcie-alignment": {
		{"select devices by resource.kubernetes.io/pcieRoot", allocated("attributes: {resource.kubernetes.io/pcieRoot: {string: b}}"), change("device: other", "device: spare")},
	},
	"dra-prioritized-list-disabled": {
		{"enable the gate", request(alternatives).with("DRAPrioritizedList=false"), enableGate},
		{"use exactly", request(alternatives).with("DRAPrioritizedList=false"), change(alternatives, exact)},
	},
	"dra-request-form": {
		{"keep one", request(exact + ", " + alternatives), change(exact+", ", "")},
		{"under exactly", request("deviceClassName: c"), change("deviceClassName: c", exact)},
		{"set one", request(""), change("gpu, ", "gpu, "+exact)},
	},
	"dra-spec-immutable": {
		{"give it a new name", scene{objects: request(alternatives).objects, old: request(exact).objects}, change("name: first", "name: second")},
	},
	"dra-taint-rule-matches-all": {
		{"set driver, pool or device", taintRule(", deviceSelector: {}"), change("{}", "{pool: p}")},
		{"add one with driver", taintRule(""), change("spec: {", "spec: {deviceSelector: {driver: d}, ")},
	},
	"dra-tolerate-everything": {{"set key", tolerating("operator: Exists, effect: NoSchedule"), change("operator", "key: ecc, operator")}},
	"dra-toleration-invalid": {
		{"use Equal or Exists", tolerating(tolerates + ", operator: In"), change("In", "Exists")},
		{"remove it or use Equal", tolerating(tolerates + ", operator: Exists, value: v"), change("Exists", "Equal")},
		{"use one of NoExecute, NoSchedule", tolerating("key: ecc, effect: PreferNoSchedule"), change("Prefer", "")},
		{"quote it", tolerating(tolerates + ", value: true"), change("true", `"true"`)},
		{"without quotes", tolerating(`key: ecc, effect: NoExecute, tolerationSeconds: "30"`), change(`"30"`, "30")},
	},
	"dra-toleration-no-effect": {
		{"set effect to NoSchedule", tolerating("key: ecc"), change("key: ecc", tolerates)},
		{"list it once with each", tolerating("key: ecc"), change("key: ecc", tolerates+"}, {key: ecc, effect: NoExecute")},
	},
	"dra-toleration-seconds-ignored": {
		{"set that effect", tolerating(tolerates + ", tolerationSeconds: 30"), change("NoSchedule", "NoExecute")},
		{"remove the seconds", tolerating(tolerates + ", tolerationSeconds: 30"), change(", tolerationSeconds: 30", "")},
	},
	"dra-tolerations-dropped": {
		{"enable the gate", tolerating(tolerates).with("DRADeviceTaints=false"), enableGate},
		{"remove them", tolerating(tolerates).on("1.35"), change("{"+tolerates+"}", "")},
	},
	"dra-tolerations-ignored": {
		{"enable the gate", tolerating(tolerates).on("1.34").with("DRADeviceTaints=false"), enableGate},
		{"remove them", tolerating(tolerates).on("1.34"), change("{"+tolerates+"}", "")},
	},
	"dra-unknown-attribute": {{"is resource.kubernetes.io/pcieRoot", claim("constraints: [{matchAttribute: resource.kubernetes.io/pcieroot}]"), change("root", "Root")}},
	"dra-unknown-request": {
		{"use one of its requests: gpu", claim("requests: [{name: gpu, " + exact + "}], constraints: [{requests: [gpus]}]"), change("gpus", "gpu")},
	},
}

// After the advised change no rule at all has anything to say.
func TestFollowingTheAdviceEndsTheFinding(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, []byte("rules: {dra-numa-alignment: {action: warn}, dra-pcie-alignment: {action: warn}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	engine, err := policies.Load(t.Context(), policies.Options{ConfigFile: config, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range engine.Rules() {
		cases := slices.Concat(kueueAdvice[rule.ID], draAdvice[rule.ID])
		if len(cases) == 0 && (rule.At[policies.AtCLI] != "" || rule.At[policies.AtWebhook] != "" || strings.HasPrefix(rule.ID, "tas-")) {
			t.Errorf("no case follows the advice of %s", rule.ID)
		}
		for _, tc := range cases {
			t.Run(rule.ID, func(t *testing.T) {
				before := tc.given.findings(t, engine)
				i := slices.IndexFunc(before, func(f policies.Finding) bool { return f.Rule == rule.ID && strings.Contains(f.Message, tc.text) })
				if i < 0 {
					t.Fatalf("got %v, want the advice %q", before, tc.text)
				}
				// The API server may cut a warning to 256 characters. The webhook then puts the field path last.
				if _, text, _ := strings.Cut(before[i].Message, ": "); rule.At[policies.AtWebhook] != "" && len("["+rule.ID+"] "+text) > 256 {
					t.Errorf("the cause and the fix do not fit in a warning: %s", text)
				}
				if after := tc.given.edit(tc.edit...).findings(t, engine); len(after) > 0 {
					t.Errorf("after following %q: %v", tc.text, after)
				}
			})
		}
	}
}

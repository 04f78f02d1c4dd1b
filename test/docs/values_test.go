package docs

import (
	"cmp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const valuesIntroduction = `# Chart values

These are all the values of the Helm chart; a schema refuses any other. [Installing](install.md) shows the usual ones.
`

// podSettings describes the values that the agent, the webhook and the guard each have, and that need no comment of their own.
var podSettings = map[string]string{
	"resources":         "The container's requests and limits.",
	"priorityClassName": "The pods' priority class.",
	"nodeSelector":      "The labels of the nodes to run on.",
	"tolerations":       "The taints that the pods tolerate.",
	"affinity":          "The pods' affinity.",
	"podLabels":         "More labels for the pods.",
	"podAnnotations":    "More annotations for the pods.",
	"extraArgs":         "More [flags](reference/commands.md).",
	"extraEnv":          "More environment variables.",
	"extraVolumes":      "More volumes.",
	"extraVolumeMounts": "Where to mount them.",
}

func TestValuesPageIsCurrent(t *testing.T) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(read(t, "deploy/helm/topokeeper/values.yaml")), &document); err != nil {
		t.Fatal(err)
	}
	sections := map[string]string{}
	var walk func(prefix string, group *yaml.Node)
	walk = func(prefix string, group *yaml.Node) {
		for i := 0; i < len(group.Content); i += 2 {
			key, value := group.Content[i], group.Content[i+1]
			name := prefix + key.Value
			if value.Kind == yaml.MappingNode && value.Style != yaml.FlowStyle && key.Value != "resources" {
				walk(name+".", value)
				continue
			}
			comment := strings.Join(strings.Fields(strings.ReplaceAll(key.HeadComment, "#", "")), " ")
			meaning := cmp.Or(comment, podSettings[key.Value])
			if meaning == "" {
				t.Errorf("values.yaml has no comment above %s", name)
			}
			value.Style, value.FootComment = cmp.Or(value.Style, yaml.FlowStyle), ""
			text, err := yaml.Marshal(value)
			if err != nil {
				t.Fatal(err)
			}
			section, _, _ := strings.Cut(name, ".")
			if section != "agent" && section != "webhook" && section != "guard" {
				section = ""
			}
			sections[section] += tableRow(code(name), code(strings.TrimSpace(string(text))), meaning)
		}
	}
	walk("", document.Content[0])

	const header = "\n| Value | Default | Meaning |\n|---|---|---|\n"
	page := valuesIntroduction + header + sections[""]
	for _, component := range []string{"agent", "guard", "webhook"} {
		page += "\n## The " + component + "\n" + header + sections[component]
	}
	requireCurrent(t, "docs/values.md", page)
}

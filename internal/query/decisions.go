package query

import (
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/topokeeper/topokeeper/policies"
)

// DecisionsPath is the route at which a [policies.Page] of the log is served.
const DecisionsPath = "/v1/decisions"

// DecisionsURL returns the path and query that ask for the decisions that match f.
func DecisionsURL(f policies.Filter) string { return DecisionsPath + "?" + formatFilter(f) }

// parameters maps each query parameter to its field of f.
func parameters(f *policies.Filter) map[string]any {
	return map[string]any{
		"id": &f.ID, "namespace": &f.Namespace, "pod": &f.Pod, "rule": &f.Rule, "action": (*string)(&f.Action), "at": &f.At,
		"since": &f.Since, "until": &f.Until, "limit": &f.Limit, "before": &f.Before, "after": &f.After, "oldest": &f.Oldest,
	}
}

func formatFilter(f policies.Filter) string {
	values := url.Values{}
	for name, field := range parameters(&f) {
		switch field := field.(type) {
		case *string:
			if *field != "" {
				values.Set(name, *field)
			}
		case *int64:
			if *field != 0 {
				values.Set(name, strconv.FormatInt(*field, 10))
			}
		case *bool:
			if *field {
				values.Set(name, "true")
			}
		case *time.Time:
			if !field.IsZero() {
				values.Set(name, field.Format(time.RFC3339Nano))
			}
		}
	}
	return values.Encode()
}

func parseFilter(query string) (policies.Filter, error) {
	var f policies.Filter
	values, err := url.ParseQuery(query)
	if err != nil {
		return f, err
	}
	fields := parameters(&f)
	for name := range values {
		value := values.Get(name)
		switch field := fields[name].(type) {
		case *string:
			*field = value
		case *int64:
			*field, err = strconv.ParseInt(value, 10, 64)
		case *bool:
			*field, err = strconv.ParseBool(value)
		case *time.Time:
			err = field.UnmarshalText([]byte(value))
		default:
			// Ignoring it would pass off too many decisions as matches.
			return f, fmt.Errorf("unknown filter %q; use the same version of topokeeper as the agent", name)
		}
		if err != nil {
			return f, fmt.Errorf("%s: %w", name, err)
		}
	}
	return f, f.Validate()
}

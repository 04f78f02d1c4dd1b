package input_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/topokeeper/topokeeper/policies/input"
)

// A rule sees the JSON form of an input. Here the pod's labels and the placement are unknown, and so absent.
func Example() {
	data, err := json.Marshal(input.Input{At: input.AtBind, Pod: &input.Pod{Namespace: "ml", Name: "trainer", UID: "1"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(data))
	// Output: {"at":"bind","pod":{"namespace":"ml","name":"trainer","uid":"1"}}
}

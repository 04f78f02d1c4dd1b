package topokeeper.rules.dra_unknown_request_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_unknown_request

_naming(list, names) := fixtures.create(object.union(fixtures.claim([fixtures.first_available({})]), {"spec": {"devices": {list: [{"requests": names}]}}}), "1.37", [])

test_typo[list] if {
	some list in ["constraints", "config"]
	got := dra_unknown_request.deny with input as _naming(list, ["gpu", "big"])
	got == {sprintf(`spec.devices.%s[0].requests[1]: the claim has no request "big"; use one of its requests: gpu, gpu/big`, [list])}
}

test_passes[name] if {
	some name, given in {"a subrequest": _naming("constraints", ["gpu/big"]), "all requests": _naming("config", [])}
	dra_unknown_request.deny == set() with input as given
}

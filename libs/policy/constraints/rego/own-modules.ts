/**
 * Takes `{reviews, constraints: [{template, parameters, reviews}]}`, where a constraint names its reviews by their
 * indexes. The answer has a list for each constraint, of pairs: a position in its `reviews`, and a violation.
 */
export const REVIEW_PATH = '/v1/data/tidelog/review/results';

export const REVIEW_MODULE = `package tidelog.review

import rego.v1

results := [found |
	some constraint in input.constraints
	template := constraint.template
	parameters := constraint.parameters
	found := [[position, element] |
		review := input.reviews[constraint.reviews[position]]
		data.templates[template].main.violation[element] with input as {"review": review, "parameters": parameters}
	]
]
`;

/**
 * The only user of `http.send`. It calls no other function, because a template can replace any of them with `with`, and
 * would then have a say in the address.
 */
export function providerModule(socket: string): string {
  return `package tidelog.provider

import rego.v1

external_data(request) := http.send({
	"method": "POST",
	"url": ${JSON.stringify(`unix://localhost/?socket=${encodeURIComponent(socket)}`)},
	"body": {"request": request},
	"timeout": "24h",
	"raise_error": false,
}).body
`;
}

/** A stub of `external_data` for the gate's compiler, which has no `http.send`. */
export const PROVIDER_DECLARATION = `package tidelog.provider

import rego.v1

external_data(request) := input[request]
`;

import { constraintKind, ConstraintTemplate } from '../../libs/resources/constraint-template.ts';
import type { KindName } from '../../libs/shared/kube/objects.ts';

export const TEMPLATES = 50;
/** So many of the constraints match each object. */
const MATCHING = 10;
export const NAMESPACES = 100;
export const OFFENDER_EVERY = 10;

const REGO = `package labels
violation[{"msg": msg, "details": {"missing": missing}}] {
  provided := {label | input.review.object.metadata.labels[label]}
  missing := {label | label := input.parameters.labels[_].key} - provided
  count(missing) > 0
  msg := sprintf("%v lacks the labels %v", [input.review.name, missing])
}
violation[{"msg": msg}] {
  wanted := input.parameters.labels[_]
  value := input.review.object.metadata.labels[wanted.key]
  not regex.match(wanted.pattern, value)
  msg := sprintf("the label %v does not fit %v", [wanted.key, wanted.pattern])
}`;

type Policy = KindName & { metadata: { name: string }; spec: object };

interface MixMap extends KindName {
  metadata: { namespace: string; name: string; labels: Record<string, string> };
  data: Record<string, string>;
}

export function configMapNumber(number: number): MixMap {
  const labels = { team: 'shop', ...(number % OFFENDER_EVERY > 0 && { owner: 'mia' }) };
  const metadata = { namespace: `ns-${number % NAMESPACES}`, name: `map-${number}`, labels };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { text: 'x'.repeat(500) } };
}

export function policyNumber(number: number): { template: Policy; constraint: Policy } {
  const kind = `Labels${number}`;
  const schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const crd = { spec: { names: { kind }, validation: { openAPIV3Schema: schema } } };
  const targets = [{ target: 'admission.k8s.gatekeeper.sh', rego: REGO }];
  const match = {
    kinds: [{ apiGroups: [''], kinds: [number < MATCHING ? 'ConfigMap' : 'Pod'] }],
    namespaces: ['ns-*'],
  };
  const parameters = { labels: [{ key: number === 0 ? 'owner' : 'team', pattern: '^[a-z]+$' }] };
  const { apiVersion } = ConstraintTemplate;
  return {
    template: {
      apiVersion,
      kind: 'ConstraintTemplate',
      metadata: { name: kind.toLowerCase() },
      spec: { crd, targets },
    },
    constraint: { ...constraintKind(kind), metadata: { name: 'labels' }, spec: { match, parameters } },
  };
}

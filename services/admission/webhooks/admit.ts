import { isPolicyKind } from '../../../libs/policy/admission.ts';
import { textOf } from '../../../libs/shared/json/values.ts';
import { CONSTRAINT_GROUP } from '../../../libs/resources/constraint-template.ts';
import {
  ALLOW,
  SKIP,
  type ReviewLimits,
  type ReviewRequest,
  type Route,
  type AdmissionResponse,
} from '../../../libs/webhooks/http/route.ts';
import { enforce, type EnforceOptions } from './enforce.ts';
import { isWrite } from './requests.ts';
import { policyValidator, type ValidatorOptions } from './validate-policy.ts';

export interface AdmitOptions extends Pick<ValidatorOptions, 'externalData' | 'checksActions'> {
  exemptUser: string;
  /** Without it, only policies themselves are checked. */
  enforcing?: EnforceOptions | undefined;
}

/** The workers write these, and a constraint that stood in their way would keep every new template from working. */
function isGeneratedCrd({ group, kind, object, username }: ReviewRequest, ourAccounts: string): boolean {
  const isCrd = group === 'apiextensions.k8s.io' && kind === 'CustomResourceDefinition';
  return isCrd && username.startsWith(ourAccounts) && textOf(object?.spec, 'group') === CONSTRAINT_GROUP;
}

/** Refuses policies that could not be loaded, while their author is still looking, and enforces constraints. */
export function admitRoute(options: AdmitOptions): Route {
  const { exemptUser, enforcing } = options;
  const ourAccounts = exemptUser.slice(0, exemptUser.lastIndexOf(':') + 1);
  const validate = policyValidator({ ...options, constraints: enforcing?.policies.constraints });

  const reviewPolicy = async (request: ReviewRequest, limits: ReviewLimits): Promise<AdmissionResponse> => {
    // Whatever is wrong with a policy, and whatever the policies say, it must be possible to delete it.
    if (!isWrite(request)) return ALLOW;
    const checked = await validate(request, limits);
    if (checked.outcome !== 'allow' || !enforcing) return checked;
    const enforced = await enforce(request, limits, enforcing);
    if (!checked.warnings) return enforced;
    return { ...enforced, warnings: [...checked.warnings, ...(enforced.warnings ?? [])] };
  };

  return {
    defaultTimeoutMs: 3000,
    needsPolicy: true,
    review: (request, limits) => {
      if (request.username === exemptUser || isGeneratedCrd(request, ourAccounts)) return SKIP;
      if (isPolicyKind(request)) return reviewPolicy(request, limits);
      return enforcing ? enforce(request, limits, enforcing) : ALLOW;
    },
  };
}

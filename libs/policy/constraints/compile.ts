import { UserError } from '../../shared/process/errors.ts';
import type { CelEngine, CodeProblem } from './engine.ts';
import type { CompileResult } from './policy-store.ts';
import type { Admit } from './rego/gate.ts';
import { readTemplate, type TemplateSpec } from './template.ts';

export interface Compilers {
  admit: Admit;
  cel: () => Promise<CelEngine>;
}

/** The templates that one `use` compiles share the work of starting `opa`. */
export type WithCompilers = <T>(use: (compilers: Compilers) => Promise<T>) => Promise<T>;

function refusal(problems: CodeProblem[]): CompileResult {
  return { errors: problems.map((problem) => ({ code: 'ingest_error', ...problem })) };
}

/** Rejects only if a compiler cannot be run. */
export async function compileTemplate(template: object, { admit, cel }: Compilers): Promise<CompileResult> {
  let spec: TemplateSpec;
  try {
    spec = readTemplate(template);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { errors: [{ code: 'create_error', message: error.message }] };
  }
  if (spec.cel !== undefined) {
    const result = await (await cel()).compile(spec.cel);
    if ('program' in result) return { compiled: { spec, code: { engine: 'K8sNativeValidation', ...result } } };
    if (!result.unsupported || spec.rego === undefined) return refusal(result.problems);
  }
  if (spec.rego === undefined) {
    return refusal([{ message: 'spec.targets[0] has no code for the engine Rego or K8sNativeValidation' }]);
  }
  const result = await admit(spec.rego);
  return 'problems' in result
    ? refusal(result.problems)
    : { compiled: { spec, code: { engine: 'Rego', rego: result } } };
}

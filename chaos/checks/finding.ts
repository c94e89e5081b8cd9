/** What a checker made of the evidence. One that judged nothing has shown nothing. */
export interface Finding {
  judged: number;
  violations: string[];
}

export function combined(...findings: Finding[]): Finding {
  return {
    judged: findings.reduce((sum, { judged }) => sum + judged, 0),
    violations: findings.flatMap(({ violations }) => violations),
  };
}

/** For checks that each have to have judged something. */
export function allOf(...findings: Finding[]): Finding {
  const { judged, violations } = combined(...findings);
  return { judged: findings.some((each) => each.judged === 0) ? 0 : judged, violations };
}

/** `faultOf` says what is wrong with an item, or gives false. */
export function judgeEach<T>(items: readonly T[], faultOf: (item: T, index: number) => string | false): Finding {
  return { judged: items.length, violations: items.flatMap((item, index) => faultOf(item, index) || []) };
}

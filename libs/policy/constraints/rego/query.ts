import type { RegoCode } from './gate.ts';

/** One constraint for one review. */
export interface RegoJob {
  /** Names the constraint. */
  key: string;
  code: RegoCode;
  parametersJson: string;
  reviewJson: string;
}

export interface Query {
  body: string;
  /** The jobs of each constraint, in the order in which they are answered. */
  columns: RegoJob[][];
}

/** The input of `REVIEW_MODULE`. It has each review and each constraint's parameters once. */
export function queryFor(jobs: RegoJob[]): Query {
  const reviews = new Map<string, number>();
  const columns = new Map<string, { first: RegoJob; jobs: RegoJob[] }>();
  for (const job of jobs) {
    if (!reviews.has(job.reviewJson)) reviews.set(job.reviewJson, reviews.size);
    const column = columns.get(job.key);
    if (column) column.jobs.push(job);
    else columns.set(job.key, { first: job, jobs: [job] });
  }
  const constraints = [...columns.values()].map(({ first: { code, parametersJson }, jobs: own }) => {
    const numbers = own.map(({ reviewJson }) => reviews.get(reviewJson));
    return `{"template":"${code.id}","parameters":${parametersJson},"reviews":[${numbers.join()}]}`;
  });
  return {
    body: `{"input":{"reviews":[${[...reviews.keys()].join()}],"constraints":[${constraints.join()}]}}`,
    columns: [...columns.values()].map((column) => column.jobs),
  };
}

import { createHash } from 'node:crypto';

/** Choices that follow from a seed. Each user has a stream of its own, so that timing changes nobody's draws. */
export class Random {
  readonly #stream: string;
  #draws = 0;

  constructor(seed: number, stream: string) {
    this.#stream = `${seed}/${stream}`;
  }

  /** From 0 up to, but without, `count`. */
  below(count: number): number {
    return createHash('sha256').update(`${this.#stream}/${this.#draws++}`).digest().readUIntBE(0, 6) % count;
  }

  between(least: number, most: number): number {
    return least + this.below(most - least + 1);
  }

  oneIn(count: number): boolean {
    return this.below(count) === 0;
  }

  pick<T>(items: readonly T[]): T {
    if (items.length === 0) throw new Error('there is nothing to pick from');
    return items[this.below(items.length)] as T;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.below(left.length), 1));
  }
}

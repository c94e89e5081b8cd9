/** First in, first out, with removal by key. Setting a key that is present keeps its place. */
export class Fifo<Key, Value> extends Map<Key, Value> {
  // A fresh iterator would step over every deleted entry again. This one is never asked past the end, so it stays live.
  readonly #cursor = this.entries();

  shift(): Value | undefined {
    const first = this.size > 0 ? this.#cursor.next().value : undefined;
    if (first) this.delete(first[0]);
    return first?.[1];
  }
}

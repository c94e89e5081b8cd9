import { useEffect, useEffectEvent, useState, type ReactNode } from 'react';

const COPIED_MS = 1500;

interface ChoiceProps {
  label: string;
  value: string | undefined;
  /** The text for each value. */
  choices: Record<string, string> | Map<string, string>;
  onChoose: (value: string) => void;
}

export function Choice({ label, value = '', choices, onChoose }: ChoiceProps): ReactNode {
  const all = new Map(choices instanceof Map ? choices : Object.entries(choices));
  // A link may name what this history does not have.
  if (!all.has(value)) all.set(value, value);
  return (
    <select aria-label={label} title={label} value={value} onChange={({ target }) => onChoose(target.value)}>
      {[...all].map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function CopyButton({ label, text }: { label: string; text: () => string }): ReactNode {
  const [result, setResult] = useState<string>();
  const copy = (): void =>
    void navigator.clipboard
      .writeText(text())
      .then(
        () => setResult('Copied'),
        () => setResult('Not allowed'),
      )
      .then(() => setTimeout(() => setResult(undefined), COPIED_MS));
  return (
    <button onClick={copy} aria-live="polite">
      {result ?? label}
    </button>
  );
}

/** Single keys, which do nothing while the user types in a field. */
export function useKeys(actions: Record<string, (() => void) | undefined>): void {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const action = actions[event.key];
    const isTyping = (event.target as Element).matches('input:not([type=checkbox]), select');
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => onKey(event);
    addEventListener('keydown', listener);
    return () => removeEventListener('keydown', listener);
  }, []);
}

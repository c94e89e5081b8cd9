import { useEffect, useEffectEvent, useState, type ReactNode } from 'react';
import { flushSync } from 'react-dom';
import { parseTime } from '../../../libs/history/archive/points.ts';
import { change, useRoute, type Route } from '../route.ts';
import { isoOf } from '../words.ts';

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

/** Chooses a parameter of the route. The empty value leaves it out. */
export function Filter({ name, ...choice }: { name: string } & Pick<ChoiceProps, 'label' | 'choices'>): ReactNode {
  return <Choice {...choice} value={useRoute().params[name]} onChoose={(value) => change({ [name]: value })} />;
}

export function NameFilter({ label, names }: { label: string; names: string[] }): ReactNode {
  const name = label.toLowerCase();
  const choices = new Map([['', `Any ${name}`], ...names.map((each) => [each, each] as const)]);
  return <Filter name={name} label={label} choices={choices} />;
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

interface TimeFieldProps {
  label: string;
  valueMs: number | undefined;
  onChoose: (timeMs: number) => void;
}

function localTimeOf(timeMs: number): string {
  return isoOf(timeMs - new Date(timeMs).getTimezoneOffset() * 60_000)
    .slice(0, 19)
    .replace('T', ' ');
}

/** Takes a time as the command line does. What is typed stays while the value changes, until the route does. */
export function TimeField({ label, valueMs, onChoose }: TimeFieldProps): ReactNode {
  const route = useRoute();
  const [edit, setEdit] = useState<{ route: Route; text: string; isTyped?: true; advice?: string }>();
  const draft = edit?.route === route ? edit : undefined;
  const choose = (): void => {
    const text = draft?.text.trim();
    if (!draft?.isTyped || !text) return setEdit(undefined);
    try {
      // The page shows whole seconds, so one that is typed back stands for its end.
      onChoose(parseTime(text) + (/[T ]\d\d:\d\d:\d\d(?!\.)/i.test(text) ? 999 : 0));
      setEdit(undefined);
    } catch (error) {
      setEdit({ ...draft, advice: (error as Error).message });
    }
  };
  return (
    <>
      <label>
        {label}{' '}
        <input
          value={draft?.text ?? (valueMs === undefined ? '' : localTimeOf(valueMs))}
          title="A local time, one with a zone such as Z or +01:00, or how long ago, such as 10m"
          spellCheck={false}
          aria-invalid={draft?.advice !== undefined}
          // The text is held from here on, or a new value would drop the caret and the selection.
          onFocus={({ target }) => setEdit(draft ?? { route, text: target.value })}
          onChange={({ target }) => setEdit({ route, text: target.value, isTyped: true })}
          onBlur={choose}
          onKeyDown={({ key }) => (key === 'Enter' ? choose() : key === 'Escape' && setEdit(undefined))}
        />
      </label>
      {draft?.advice && (
        <span className="error" role="alert">
          {draft.advice}
        </span>
      )}
    </>
  );
}

/** Single keys, which do nothing while the user types in a field, or in a dropdown that is open. */
export function useKeys(actions: Record<string, (() => void) | undefined>): void {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const action = actions[event.key];
    const isTyping = (event.target as Element).matches(':is(input:not([type=checkbox]), option, select:open)');
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    // The next key may come before React would draw, and must find the actions that follow from this one.
    flushSync(action);
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => onKey(event);
    addEventListener('keydown', listener);
    return () => removeEventListener('keydown', listener);
  }, []);
}

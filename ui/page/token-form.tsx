import { useState, type ReactNode } from 'react';
import { Title } from './parts/states.tsx';
import { queryOf } from './route.ts';

export function TokenForm(): ReactNode {
  const [typed, setTyped] = useState('');
  const open = (): void => {
    const token = typed.trim().replace(/^.*token=([\w-]+).*$/, '$1');
    location.assign(`/${queryOf({ token })}${location.hash}`);
  };
  return (
    <main className="narrow">
      <Title text="This page needs a token" />
      <p>
        <code>tidelog ui</code> prints an address with a new token each time it starts. Paste that address here, and
        this link will open.
      </p>
      <form
        className="toolbar"
        onSubmit={(event) => {
          event.preventDefault();
          open();
        }}
      >
        <input aria-label="Address or token" required autoFocus onChange={({ target }) => setTyped(target.value)} />
        <button className="primary">Open</button>
      </form>
    </main>
  );
}

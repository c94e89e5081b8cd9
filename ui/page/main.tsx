import { QueryClient, QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/parts.css';
import './styles/changes.css';
import './styles/overview.css';
import './styles/timeline.css';
import './styles/object.css';
import './styles/why.css';
import { App } from './app.tsx';

const client = new QueryClient({
  defaultOptions: {
    // An answer is dropped as soon as nothing shows it. Loopback is there even when the browser thinks it is offline.
    queries: { gcTime: 0, networkMode: 'always', retry: false, refetchOnWindowFocus: false },
  },
});

createRoot(document.getElementById('root') as HTMLElement).render(
  <QueryClientProvider client={client}>
    <App />
  </QueryClientProvider>,
);

import react from '@vitejs/plugin-react';
import { defineConfig } from 'vite';

export default defineConfig({
  plugins: [react()],
  logLevel: 'warn',
  build: {
    outDir: '../../dist/ui/page',
    // A server that is starting reads these files, so they have fixed names and are never all gone.
    emptyOutDir: false,
    rolldownOptions: {
      output: { entryFileNames: 'page.js', assetFileNames: 'page[extname]' },
      // The page reads times with the code of the command line, and uses no part of it that needs Node.
      external: ['node:util'],
      treeshake: { moduleSideEffects: 'no-external' },
    },
    license: { fileName: 'licenses.md' },
    modulePreload: false,
    // The page is loaded over loopback, so its size matters little.
    chunkSizeWarningLimit: 1000,
  },
});

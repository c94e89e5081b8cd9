import type { Link } from '../../../libs/history/why/links.ts';

/** A link in a few words, without the ids and times that differ from one test run to the next. */
export function gistOf(link: Link) {
  const say = (text: string) => `${link.certainty}: ${text}`;
  switch (link.type) {
    case 'write':
      if (link.certainty === 'proven') return say(`${link.verb} by ${link.run.controller} ${link.run.key}`);
      if (link.certainty === 'witnessed') return say(`by ${link.user}`);
      return say(link.certainty === 'inferred' ? `by ${link.manager}` : 'by nobody');
    case 'change':
      return say(`${link.kind} ${link.key} ${link.change}`);
    case 'follows':
      return say(`${link.relation}: ${link.kind} ${link.key} ${link.change}`);
    case 'failing':
      return say(`first of ${link.runs} failures`);
    case 'requeue':
      return say(`${link.reason} from ${link.run ? `${link.run.controller} ${link.run.key}` : 'outside'}`);
    case 'repeat':
      return say(
        `${link.pattern} of ${link.members
          .map(({ controller }) => controller)
          .sort()
          .join(', ')}`,
      );
    case 'missing':
      return say(link.cause);
    case 'deletion-request':
    case 'sweep':
      return say(link.type);
  }
}

import type { ReactNode } from 'react';
import { groupKindOf } from '../../../libs/shared/kube/objects.ts';
import type { VersionEntry } from '../../server/objects.ts';
import { TimeField, useKeys } from '../parts/controls.tsx';
import { Answer, Empty, Notes, Title } from '../parts/states.tsx';
import { change, hrefOf, usePinnedParams, type Route } from '../route.ts';
import { isoOf } from '../words.ts';
import { Authorship, JointAuthorship } from './authorship.tsx';
import { useHistory } from './history.ts';
import { Runs, Versions } from './lists.tsx';
import { baseVersion, choosing, chosenVersion, showChosen, versionAt, versionsBetween } from './selection.ts';
import { VersionBody } from './version-body.tsx';
import { Warnings } from './warnings.tsx';

interface Props {
  kind: string;
  objectKey: string;
  params: Route['params'];
}

function Stepper({
  versions,
  chosen,
  time,
}: {
  versions: VersionEntry[];
  chosen: VersionEntry | undefined;
  time: string | undefined;
}): ReactNode {
  const at = chosen ? versions.indexOf(chosen) : -1;
  const goTo = (version: VersionEntry | undefined): (() => void) | undefined =>
    version &&
    (() => {
      change(choosing(version), 'replace');
      showChosen();
    });
  const [older, newer] = [goTo(versions[at - 1]), goTo(versions[at + 1])];
  useKeys({ j: older, k: newer });
  return (
    <div className="toolbar">
      <span className="joined">
        <button aria-disabled={!older} title="The version before  ( j )" onClick={older}>
          ← Older
        </button>
        <button aria-disabled={!newer} title="The version after  ( k )" onClick={newer}>
          Newer →
        </button>
      </span>
      <TimeField
        label="As it was at"
        valueMs={time === undefined ? chosen?.timeMs : Date.parse(time)}
        onChoose={(timeMs) => change({ ...choosing(undefined), time: isoOf(timeMs) })}
      />
    </div>
  );
}

export function ObjectView({ params, ...linked }: Props): ReactNode {
  const { activity, history } = useHistory(linked.kind, linked.objectKey, params.at);
  const object = history.data?.object;
  const [kind, key] = object ? [groupKindOf(object), object.key] : [linked.kind, linked.objectKey];
  const versions = history.data?.versions ?? [];
  const chosen = chosenVersion(versions, params);
  usePinnedParams(chosen ? choosing(chosen) : {});
  const base = chosen && baseVersion(versions, chosen, params.from);
  const isJoint = chosen && base && params.show !== 'yaml' && base !== versions[versions.indexOf(chosen) - 1];
  const named = params.from === undefined ? undefined : versionAt(versions, params.from);
  return (
    <>
      <div className="heading">
        <Title text={`${kind} ${key}`}>
          <span className="dim">{kind}</span> {key}
        </Title>
        <a href={hrefOf('timeline', { kind, search: key, since: 'all' })}>Show in the timeline</a>
      </div>
      <Notes notes={history.data?.notes ?? []} />
      <div className="object">
        <section className="card" aria-label="The chosen version">
          <Answer<unknown> to={activity.data ? history : activity}>
            {() => (
              <>
                {isJoint ? (
                  <JointAuthorship kind={kind} objectKey={key} versions={versionsBetween(versions, base, chosen)} />
                ) : (
                  chosen && <Authorship kind={kind} objectKey={key} version={chosen} />
                )}
                {params.from !== undefined && !named && (
                  <Notes notes={[`History has no version at position ${params.from} to compare with.`]} />
                )}
                <Stepper versions={versions} chosen={chosen} time={params.time} />
                {chosen ? (
                  <VersionBody objectKey={key} version={chosen} base={base} params={params} />
                ) : (
                  <Empty>History has no version of it from that moment. Choose one from the list.</Empty>
                )}
              </>
            )}
          </Answer>
        </section>
        <div>
          {versions.length > 0 && (
            <Versions versions={versions} chosen={chosen} base={named === base ? base : undefined} />
          )}
          {object && <Warnings object={object} uid={chosen?.uid} />}
          {activity.data && <Runs activity={activity.data} />}
        </div>
      </div>
    </>
  );
}

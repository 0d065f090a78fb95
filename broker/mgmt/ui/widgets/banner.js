import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { plural } from '../core/format.js';
import { live } from '../core/live.js';
import { startOver } from '../core/user.js';
import { button, notice } from './layout.js';

const mostShown = 2;

/** The doctor reads every queue and asks every node, so it is asked less often than the rest. */
export const doctorPeriod = 4000;

/**
 * @param {Error & {status: number}} error
 * @returns {HTMLElement}
 */
function lostContact({ status, message }) {
  if (status === 401) return notice(['Your login has ended.', button('Log in again', startOver)]);
  return notice(`${message} What you see may be out of date. Retrying…`);
}

/**
 * @param {{severity: string, code: string, summary: string}[]} findings The causes come first.
 * @returns {HTMLElement | false}
 */
function criticalNotice(findings) {
  const critical = findings.filter(finding => finding.severity === 'critical');
  return critical.length > 0 && notice([
    critical.some(finding => finding.code.endsWith('_alarm')) && 'Publishers are blocked. ',
    critical.slice(0, mostShown).map(finding => finding.summary).join(' '),
    critical.length > mostShown && ` And ${plural(critical.length - mostShown, 'more finding')}.`,
    h('a', { href: '#/cluster' }, 'See what to do'),
  ]);
}

/** @returns {HTMLElement} Above every page, it says if the broker cannot be reached, or if its clients meet a fault. */
export function banner() {
  const contact = () => get('whoami').then(() => null, error => error);
  const examine = () => get('doctor').then(report => report.findings, error => {
    if (error.status === 401) return []; // lostContact tells of that
    throw error;
  });
  return h('div.banner', {}, live(contact, error => error && lostContact(error)), live(examine, criticalNotice, doctorPeriod));
}

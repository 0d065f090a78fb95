// The URIs of a shovel or an upstream, as a form shows them: in one line, with their passwords hidden.

const mask = '***';

/** A URI has a password after its user, or in an option, for a key file. */
const secrets = [/(?<=^\w+:\/\/[^:/?#]*:)[^/?#]*(?=@)/, /(?<=[?&]password=)[^&#]*/];

/** @type {(uri: string) => string} */
const masked = uri => secrets.reduce((text, secret) => text.replace(secret, mask), uri);

/** @type {(uri: string) => string | undefined} */
const userOf = uri => uri.match(/^\w+:\/\/([^:/?#]*):[^/?#]*@/)?.[1];

/** @type {(uris?: string | string[]) => string} */
export const showURIs = (uris = []) => [uris].flat().map(masked).join(' ');

/**
 * Reads what showURIs wrote and the user may have edited. A password that is still hidden is the old one of that user.
 * @param {string} text
 * @param {string | string[]} [old]
 * @returns {string | string[]}
 */
export function readURIs(text, old = []) {
  const known = [old].flat();
  const restore = (uri, i) => {
    const untouched = [known[i], ...known].find(other => other && masked(other) === uri);
    return untouched ?? secrets.reduce((result, secret) => {
      if (result.match(secret)?.[0] !== mask) return result;
      const passwords = new Set(known.filter(other => userOf(other) === userOf(uri)).flatMap(other => other.match(secret) ?? []));
      if (passwords.size !== 1) throw new Error(`Type the password of ${masked(uri)} in place of ${mask}.`);
      return result.replace(secret, () => [...passwords][0]);
    }, uri);
  };
  const uris = text.trim().split(/\s+/).map(restore);
  return uris.length > 1 ? uris : uris[0];
}

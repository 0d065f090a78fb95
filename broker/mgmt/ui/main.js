import { onLoginLost } from './core/api.js';
import { loseLogin, resumeLogin } from './core/user.js';
import { loginPage } from './pages/login.js';
import { shell } from './shell.js';

/** @returns {void} */
function showLogin() {
  document.title = 'Log in · SiltMQ';
  document.body.replaceChildren(loginPage(showShell));
  document.querySelector('input').focus();
}

/** @returns {void} */
function showShell() {
  onLoginLost(loseLogin);
  shell(document.body);
}

if (await resumeLogin()) showShell();
else showLogin();

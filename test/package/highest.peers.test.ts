import { describeInstall } from './install.js';

describeInstall({ end: 'highest', node: 'node-lts', source: 'git' });

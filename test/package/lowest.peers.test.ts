import { describeInstall } from './install.js';

describeInstall({ end: 'lowest', node: 'node-lowest', source: 'tarball' });

// Prints the encoding of its input. jschardet's models take 60 MB, which only the end of a process gives back.
import { buffer } from 'node:stream/consumers';
import { detect } from 'jschardet';

// Names and numbers are too little text to tell more encodings apart.
const { encoding } = detect(await buffer(process.stdin), { detectEncodings: ['utf-8', 'windows-1252'] });
process.stdout.write(encoding ?? '');

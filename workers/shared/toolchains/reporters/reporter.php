<?php

// PHP runs this before any script, so PHPUnit and its wrappers write JUnit XML however they were started.

declare(strict_types=1);

if (in_array(basename($_SERVER['argv'][0] ?? ''), ['phpunit', 'phpunit.phar', 'simple-phpunit', 'pest', 'paratest'], true)) {
    array_splice($_SERVER['argv'], 1, 0, ['--log-junit', getenv('ROOST_REPORTS') . '/php-' . getmypid() . '.xml']);
    $argv = $_SERVER['argv'];
    $argc = $_SERVER['argc'] = count($argv);
}
